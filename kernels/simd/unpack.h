// What is particular to each quantized type: how a panel's bits become codes and scales.
//
// Every lane is another row, so all of it is shifts and masks within lanes. blocks.h has the same
// for one row, in plain code.
#pragma once

#include <cstddef>

#include "kernels/simd/common.h"

namespace shears::simd {

// One block of each of a vector of rows.
template <class Isa, class Block>
struct Lanes {
  Floats<Isa> half(size_t index) const { return Isa::load(&block->f16_fields[index][row]); }

  // The raw bits of an f16 field in the top half of each lane, where widening a Bfloat puts them.
  Ints<Isa> half_bits(size_t index) const {
    const auto* halves = reinterpret_cast<const Bfloat*>(&block->f16_fields[index][row]);
    return std::bit_cast<Ints<Isa>>(Isa::load(halves));
  }

  // The quad `index` of the array that starts at `offset` in a Block.
  Ints<Isa> quad(size_t offset, size_t index) const {
    const size_t first = (offset - PanelBlock<Block>::kQuadsOffset) / kQuad;
    return Ints<Isa>::load_unaligned(&block->quads[first + index][row]);
  }

  // Four adjacent fields, as field<Bits, Run> gives them, each moved up to bit `to` of its byte.
  template <int Bits, size_t Run>
  Ints<Isa> fields(size_t offset, size_t index, int to = 0) const {
    constexpr size_t kFields = 8 / Bits;
    constexpr size_t kRun = Run / kQuad;
    const Ints<Isa> bytes = quad(offset, index / (kRun * kFields) * kRun + index % kRun);
    return move_bits(bytes, Bits, static_cast<int>(index / kRun % kFields) * Bits, to);
  }

  // One field, as field<Bits, Run> gives it, alone in its lane.
  template <int Bits, size_t Run>
  Ints<Isa> one_field(size_t offset, size_t index, int to = 0) const {
    constexpr size_t kFields = 8 / Bits;
    const size_t byte = index / (Run * kFields) * Run + index % Run;
    const auto from = static_cast<int>(byte % kQuad * 8 + index / Run % kFields * Bits);
    return lane_bits(quad(offset, byte / kQuad), Bits, from, to);
  }

  // Keeps `count` bits of each byte, moved from bit `from` to bit `to`.
  static Ints<Isa> move_bits(Ints<Isa> bytes, int count, int from, int to) {
    if constexpr (requires { Isa::shift_bytes_down(bytes, from); }) {
      if (from + count == 8 && to == 0) return Isa::shift_bytes_down(bytes, from);
    }
    return shift(bytes, from, to) & Ints<Isa>((((1 << count) - 1) << to) * 0x01010101);
  }

  // Keeps `count` bits of each lane, moved from bit `from` to bit `to`.
  static Ints<Isa> lane_bits(Ints<Isa> lanes, int count, int from, int to) {
    return shift(lanes, from, to) & Ints<Isa>(((1 << count) - 1) << to);
  }

  static Ints<Isa> shift(Ints<Isa> lanes, int from, int to) {
    if (from == to) return lanes;
    return from > to ? lanes >> (from - to) : lanes << (to - from);
  }

  static Floats<Isa> signed_byte(Ints<Isa> bytes, size_t index) {
    return xsimd::to_float(bytes << static_cast<int>(24 - 8 * index) >> 24);
  }

  const PanelBlock<Block>* block;
  size_t row;
};

// The code that each byte's nibble stands for in iq4_nl and iq4_xs.
template <class Isa>
Ints<Isa> levels(Ints<Isa> nibbles) {
  static constexpr auto kLevels = std::to_array(BlockLevels::kLevels);  // Local to the ISA's file.
  return Isa::look_up(kLevels.data(), nibbles);
}

// The codes of the four columns from 4 * quad, one in each byte.
template <class Isa>
Ints<Isa> codes(Lanes<Isa, BlockQ8> lanes, size_t quad) {
  return lanes.quad(offsetof(BlockQ8, values), quad);
}

template <class Isa, class Block>
Ints<Isa> codes(Lanes<Isa, Block> lanes, size_t quad) {
  static_assert(Block::kCoding.columns == kBlockColumns);
  const Ints<Isa> nibbles = lanes.template fields<4, 16>(offsetof(Block, nibbles), quad);
  if constexpr (kHasFifthBits<Block>) {
    const Ints<Isa> fifth_bits = lanes.quad(offsetof(Block, fifth_bits), 0);
    return nibbles | lanes.move_bits(fifth_bits, 1, fifth_bit_place(quad), 4);
  } else if constexpr (std::is_same_v<Block, BlockLevels>) {
    return levels<Isa>(nibbles);
  } else {
    return nibbles;
  }
}

template <class Isa>
Ints<Isa> codes(Lanes<Isa, BlockQ4K> lanes, size_t quad) {
  return lanes.template fields<4, 32>(offsetof(BlockQ4K, nibbles), quad);
}

template <class Isa>
Ints<Isa> codes(Lanes<Isa, BlockQ5K> lanes, size_t quad) {
  return lanes.template fields<4, 32>(offsetof(BlockQ5K, nibbles), quad) |
         lanes.template fields<1, 32>(offsetof(BlockQ5K, top_bits), quad, 4);
}

template <class Isa>
Ints<Isa> codes(Lanes<Isa, BlockQ6K> lanes, size_t quad) {
  return lanes.template fields<4, 64>(offsetof(BlockQ6K, nibbles), quad) |
         lanes.template fields<2, 32>(offsetof(BlockQ6K, top_bits), quad, 4);
}

template <class Isa>
Ints<Isa> codes(Lanes<Isa, BlockQ2K> lanes, size_t quad) {
  return lanes.template fields<2, 32>(offsetof(BlockQ2K, low_bits), quad);
}

template <class Isa>
Ints<Isa> codes(Lanes<Isa, BlockQ3K> lanes, size_t quad) {
  return lanes.template fields<2, 32>(offsetof(BlockQ3K, low_bits), quad) |
         lanes.template fields<1, 32>(offsetof(BlockQ3K, top_bits), quad, 2);
}

template <class Isa>
Ints<Isa> codes(Lanes<Isa, BlockIQ4XS> lanes, size_t quad) {
  return levels<Isa>(lanes.template fields<4, 16>(offsetof(BlockIQ4XS, nibbles), quad));
}

// As GroupFactors::get.
template <class Isa, class Block>
Floats<Isa> group_factor(Lanes<Isa, Block> lanes, size_t kind, size_t group) {
  constexpr size_t kOffset = offsetof(Block, factors);
  const Ints<Isa> shared = lanes.quad(kOffset, kind);
  const Ints<Isa> four =
      group < 4 ? lanes.move_bits(shared, 6, 0, 0)
                : lanes.template fields<4, 4>(kOffset + 8, kind) | lanes.move_bits(shared, 2, 6, 4);
  return lanes.signed_byte(four, group % 4);
}

template <class Isa, class Block>
Floats<Isa> scales(Lanes<Isa, Block> lanes, size_t group) {
  if constexpr (kHasFactors<Block>) return lanes.half(0) * group_factor(lanes, 0, group);
  return lanes.half(0);
}

template <class Isa>
Floats<Isa> scales(Lanes<Isa, BlockQ6K> lanes, size_t group) {
  const Ints<Isa> four = lanes.quad(offsetof(BlockQ6K, group_scales), group / 4);
  return lanes.half(0) * lanes.signed_byte(four, group % 4);
}

template <class Isa>
Floats<Isa> scales(Lanes<Isa, BlockQ2K> lanes, size_t group) {
  constexpr size_t kOffset = offsetof(BlockQ2K, group_factors);
  return lanes.half(0) * xsimd::to_float(lanes.template one_field<4, 1>(kOffset, 2 * group));
}

template <class Isa>
Floats<Isa> scales(Lanes<Isa, BlockQ3K> lanes, size_t group) {
  const Ints<Isa> factor =
      lanes.template one_field<4, 8>(offsetof(BlockQ3K, scale_nibbles), group) |
      lanes.template one_field<2, 4>(offsetof(BlockQ3K, scale_top_bits), group, 4);
  return lanes.half(0) * xsimd::to_float(factor - Ints<Isa>(kGroupScaleZero));
}

template <class Isa>
Floats<Isa> scales(Lanes<Isa, BlockIQ4XS> lanes, size_t group) {
  const Ints<Isa> factor =
      lanes.template one_field<4, 1>(offsetof(BlockIQ4XS, scale_nibbles), group) |
      lanes.lane_bits(lanes.half_bits(1), 2, static_cast<int>(16 + 2 * group), 4);
  return lanes.half(0) * xsimd::to_float(factor - Ints<Isa>(kGroupScaleZero));
}

template <class Isa, class Block>
Floats<Isa> leasts(Lanes<Isa, Block> lanes, size_t group) {
  if constexpr (kHasFactors<Block>) return -lanes.half(1) * group_factor(lanes, 1, group);
  return lanes.half(1);
}

template <class Isa>
Floats<Isa> leasts(Lanes<Isa, BlockQ2K> lanes, size_t group) {
  constexpr size_t kOffset = offsetof(BlockQ2K, group_factors);
  return -lanes.half(1) * xsimd::to_float(lanes.template one_field<4, 1>(kOffset, 2 * group + 1));
}

}  // namespace shears::simd
