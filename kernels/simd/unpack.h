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
  Floats<Isa> half(size_t index) const { return Isa::load(&block.f16_fields[index][row]); }

  // The quad `index` of the array that starts at `offset` in a Block.
  Ints<Isa> quad(size_t offset, size_t index) const {
    const size_t first = (offset - PanelBlock<Block>::kQuadsOffset) / kQuad;
    return Ints<Isa>::load_unaligned(&block.quads[first + index][row]);
  }

  // Four adjacent fields, as field<Bits, Run> gives them, each moved up to bit `to` of its byte.
  template <int Bits, size_t Run>
  Ints<Isa> fields(size_t offset, size_t index, int to = 0) const {
    constexpr size_t kFields = 8 / Bits;
    constexpr size_t kRun = Run / kQuad;
    const Ints<Isa> bytes = quad(offset, index / (kRun * kFields) * kRun + index % kRun);
    return move_bits(bytes, Bits, static_cast<int>(index / kRun % kFields) * Bits, to);
  }

  // Keeps `count` bits of each byte, moved from bit `from` to bit `to`.
  static Ints<Isa> move_bits(Ints<Isa> bytes, int count, int from, int to) {
    if (from != to) bytes = from > to ? bytes >> (from - to) : bytes << (to - from);
    return bytes & Ints<Isa>((((1 << count) - 1) << to) * 0x01010101);
  }

  static Floats<Isa> signed_byte(Ints<Isa> bytes, size_t index) {
    return xsimd::to_float(bytes << static_cast<int>(24 - 8 * index) >> 24);
  }

  const PanelBlock<Block>& block;
  size_t row;
};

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
    static constexpr auto kLevels = std::to_array(Block::kLevels);  // Local to the ISA's file.
    return Isa::look_up(kLevels.data(), nibbles);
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

template <class Isa, class Block>
Floats<Isa> leasts(Lanes<Isa, Block> lanes, size_t group) {
  if constexpr (kHasFactors<Block>) return -lanes.half(1) * group_factor(lanes, 1, group);
  return lanes.half(1);
}

}  // namespace shears::simd
