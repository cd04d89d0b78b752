// The two products of attention over coarse slots. Queries and weights are rounded to bytes, so
// both use the ISA's integer dot product (see block_product.h) on the codes where they lie.
#pragma once

#include <utility>

#include "kernels/simd/common.h"
#include "kernels/simd/slots.h"

namespace shears::simd {

template <class Isa>
Floats<Isa> load_minifloats(const Minifloat* from) {
  const Ints<Isa> bits = (Isa::load_bytes(from) + Ints<Isa>(kMinifloatBias)) << kMinifloatShift;
  return std::bit_cast<Floats<Isa>>(bits);
}

template <class Isa>
SHEARS_KERNEL void round_rows(const RowRounding& job) {
  alignas(Floats<Isa>) float scaled[kMaxHeadSize];
  alignas(Floats<Isa>) float factors[kMaxHeadSize];
  const size_t size = job.size;
  for (size_t i = 0; i < size; i += kLanes<Isa>) {
    (job.factors == nullptr ? Floats<Isa>(1.0F) : load_minifloats<Isa>(job.factors + i))
        .store_aligned(factors + i);
  }
  for (size_t row = 0; row < job.rows; ++row) {
    const float* values = job.values + row * job.stride;
    int8_t* bytes = job.output.bytes + row * job.stride;
    Floats<Isa> greatest(kMinMagnitude);
    for (size_t i = 0; i < size; i += kLanes<Isa>) {
      const Floats<Isa> value = load<Isa>(values + i) * load<Isa>(factors + i);
      value.store_aligned(scaled + i);
      greatest = xsimd::max(greatest, xsimd::abs(value));
    }
    const float peak = lane_max<Isa>(greatest).get(0);
    const Floats<Isa> factor(kLargestInt8 / peak);
    Floats<Isa> sum(0.0F);
    for (size_t i = 0; i < size; i += kLanes<Isa>) {
      const Floats<Isa> rounded = xsimd::nearbyint(load<Isa>(scaled + i) * factor);
      Isa::store(bytes + i, rounded);
      sum += rounded;
    }
    job.output.scales[row] = {peak * (1 / kLargestInt8), lane_sum<Isa>(sum).get(0)};
  }
}

// One quad of each of a vector of a square's columns, a code in each byte.
template <class Isa, size_t Bits>
Ints<Isa> unpack_quad(const std::byte* high, const std::byte* low, size_t square, size_t quad) {
  constexpr CodePlane kHigh = CodePlane::high(Bits);
  constexpr CodePlane kLow = CodePlane::low(Bits);
  const auto bits_of = [&](const std::byte* plane, CodePlane form) {
    const std::byte* line = plane + form.line(4 * square) + form.line(quad);
    const Ints<Isa> bytes = Ints<Isa>::load_unaligned(reinterpret_cast<const int32_t*>(line));
    const int shift = form.shift(4 * square) + form.shift(quad);
    return (form.bits > 1 && shift == 0 ? bytes : bytes >> shift) &
           Ints<Isa>(form.mask() * 0x01010101);
  };
  if constexpr (kLow.bits == 0) {
    return bits_of(high, kHigh);
  } else {
    return bits_of(high, kHigh) << static_cast<int>(kLow.bits) | bits_of(low, kLow);
  }
}

// Multiplies Rows rows from `row` with Vectors vectors of the output's columns, from `column`.
template <class Isa, size_t Bits, size_t Rows, size_t Vectors>
void multiply_squares(const CodeProduct& job, size_t row, size_t column) {
  using Dot = typename Isa::template Dot<std::max<int>(Bits, 4)>;
  constexpr size_t kSumSquares = Dot::kSumSteps / 2;
  constexpr int kZero = 1 << (Bits - 1);
  const size_t size = job.codes.head_size;
  const size_t tile_bytes = code_tile_bytes(size, Bits);
  const size_t high_bytes = CodePlane::high(Bits).bytes(size);

  // Keys add up the squares of one tile, and values the same square of each tile.
  const bool keys = job.codes.holds == CodeMatrix::Holds::keys;
  const size_t squares = keys ? size / kTileSlots : job.block.tiles;
  const size_t tile_step = keys ? 0 : tile_bytes;
  const size_t square_step = keys ? 1 : 0;
  size_t square = keys ? 0 : column / kTileSlots;
  const std::byte* high = job.codes.tiles + column % kTileSlots * 4 +
                          (job.block.first + (keys ? column : 0)) / kTileSlots * tile_bytes;
  const size_t stride = job.input_stride;
  const int8_t* input = job.input.bytes + row * stride;

  Ints<Isa> totals[Rows * Vectors];
  SHEARS_UNROLL
  for (Ints<Isa>& total : totals) total = Ints<Isa>(0);
  for (size_t done = 0; done < squares;) {
    typename Dot::Sum sums[Rows * Vectors];
    SHEARS_UNROLL
    for (typename Dot::Sum& sum : sums) sum = Dot::zero();
#pragma GCC unroll 1
    for (const size_t end = std::min(done + kSumSquares, squares); done < end; ++done) {
      SHEARS_UNROLL
      for (size_t quad = 0; quad < 4; quad += 2, input += 8) {
        typename Dot::Weights weights[Vectors];
        SHEARS_UNROLL
        for (size_t v = 0; v < Vectors; ++v) {
          const std::byte* lanes = high + 4 * v * kLanes<Isa>;
          weights[v] = Dot::prepare(
              unpack_quad<Isa, Bits>(lanes, lanes + high_bytes, square, quad),
              unpack_quad<Isa, Bits>(lanes, lanes + high_bytes, square, quad + 1), kZero);
        }
        SHEARS_UNROLL
        for (size_t r = 0; r < Rows; ++r) {
          const typename Dot::Input step(input + r * stride, nullptr);
          SHEARS_UNROLL
          for (size_t v = 0; v < Vectors; ++v) {
            sums[r * Vectors + v] = Dot::add(sums[r * Vectors + v], weights[v], step);
          }
        }
      }
      high += tile_step;
      square += square_step;
    }
    SHEARS_UNROLL
    for (size_t i = 0; i < Rows * Vectors; ++i) totals[i] += Ints<Isa>(Dot::total(sums[i], 0));
  }

  constexpr float kOffset = 0.5F - static_cast<float>(Dot::excess(kZero));
  float* output = job.output + row * job.output_stride + column;
  SHEARS_UNROLL
  for (size_t i = 0; i < Rows * Vectors; ++i) {
    const RowScale scale = job.input.scales[row + i / Vectors];
    const Floats<Isa> dot =
        Isa::fma(Floats<Isa>(scale.sum), Floats<Isa>(kOffset), xsimd::to_float(totals[i]));
    (dot * Floats<Isa>(scale.scale))
        .store_unaligned(output + i / Vectors * job.output_stride + i % Vectors * kLanes<Isa>);
  }
}

template <class Isa, size_t Bits>
SHEARS_KERNEL void multiply_codes(const CodeProduct& given) {
  const CodeProduct job = given;  // No store can change a copy.
  const size_t tile_bytes = code_tile_bytes(job.codes.head_size, Bits);
  const bool keys = job.codes.holds == CodeMatrix::Holds::keys;
  const size_t columns = keys ? job.block.tiles * kTileSlots : job.codes.head_size;
  // Each stretch of columns asks for its share of the next block.
  const size_t share =
      (keys ? 1 : job.block.tiles) * tile_bytes / (keys ? 1 : columns / kTileSlots);
  const std::byte* next =
      job.codes.tiles + (job.block.first / kTileSlots + job.block.tiles) * tile_bytes;
  const auto multiply = [&]<size_t Rows, size_t Vectors>(size_t row) {
    for (size_t column = 0; column < columns; column += Vectors * kLanes<Isa>) {
      for (size_t at = 0; row == 0 && column % kTileSlots == 0 && at < share; at += kCacheLine) {
        prefetch<Fetch::to_read_soon, kCacheLine>(next, column / kTileSlots * share + at);
      }
      multiply_squares<Isa, Bits, Rows, Vectors>(job, row, column);
    }
  };
  size_t first = 0;
  // Codes of four bits are cheap to unpack, so an ISA may share each input among more columns.
  if constexpr (Bits == 4 && requires { Isa::kNibbleCodeTile; }) {
    constexpr TileShape kTile = Isa::kNibbleCodeTile;
    for (; job.rows % kTile.rows == 0 && first < job.rows; first += kTile.rows) {
      multiply.template operator()<kTile.rows, kTile.sums / kTile.rows>(first);
    }
  }
  for_each_piece<Isa::kCodeTile.rows>(first, job.rows, [&]<size_t Rows>(size_t row) {
    multiply.template operator()<Rows, tile_vectors(Isa::kCodeTile, Rows, kTileVectors<Isa>)>(row);
  });
}

template <class Isa>
SHEARS_KERNEL void offset_scores(const ScoreOffsets& given) {
  const ScoreOffsets job = given;
  for (size_t slot = 0; slot < job.tiles * kTileSlots; slot += kLanes<Isa>) {
    [&]<size_t... Lane>(std::index_sequence<Lane...>) {
      const Floats<Isa> scales = load_minifloats<Isa>(job.scales + slot) * Floats<Isa>(job.scale);
      const size_t epochs[] = {job.epochs[slot + Lane]...};
      for (size_t row = 0; row < job.rows; ++row) {
        const float* offsets = job.offsets + row * job.offsets_stride;
        float* scores = job.scores + row * kBlockSlots + slot;
        const typename Floats<Isa>::register_type gathered{offsets[epochs[Lane]]...};
        Isa::fma(load<Isa>(scores), scales, Floats<Isa>(gathered)).store_unaligned(scores);
      }
    }
    (std::make_index_sequence<kLanes<Isa>>());
  }
}

template <class Isa>
consteval std::array<MultiplyCodes*, kCodeWidths> code_kernels() {
  return {multiply_codes<Isa, 3>, multiply_codes<Isa, 4>, multiply_codes<Isa, 5>,
          multiply_codes<Isa, 6>};
}

}  // namespace shears::simd
