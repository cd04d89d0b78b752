// Loops that do one thing as fast as the machine can, for products to be measured against.
#pragma once

#include <algorithm>

#include "kernels/simd/block_product.h"

namespace shears::simd {

template <class Isa>
SHEARS_KERNEL int32_t peak_read(const int32_t* words, size_t size) {
  constexpr size_t kStride = 256;
  Ints<Isa> lanes(0);
  for (size_t i = 0; i < size; i += kStride) {
    wake_prefetcher<kStride * sizeof(int32_t)>(words + i);
    prefetch_next_page<kStride * sizeof(int32_t)>(words + i);
    SHEARS_UNROLL
    for (size_t j = 0; j < kStride; j += kLanes<Isa>) {
      lanes |= Ints<Isa>::load_unaligned(words + i + j);
    }
  }
  return lane_or<Isa>(lanes);
}

template <class Isa>
SHEARS_KERNEL void peak_macs(const int32_t* rows, const int32_t* quads, int32_t* sums) {
  using Dot = typename Isa::template Dot<4>;
  constexpr size_t kVectors = 2;  // With one, loading the quads would be the limit.
  constexpr size_t kSets = std::max<size_t>(Dot::kTile.sums / kVectors / Dot::kTokens, 1);
  constexpr size_t kSetBytes = Dot::kTokens * kStepColumns;
  static_assert(kPeakQuads * kQuad % (kSets * kSetBytes) == 0);
  const auto* bytes = reinterpret_cast<const int8_t*>(quads);

  for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes<Isa>) {
    typename Dot::Weights weights[kVectors];
    typename Dot::Sum dots[kVectors][kSets];
    SHEARS_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      const Ints<Isa> codes = Ints<Isa>::load_unaligned(rows + row + v * kLanes<Isa>);
      weights[v] = Dot::prepare(codes, codes, 0);
      SHEARS_UNROLL
      for (auto& dot : dots[v]) dot = Dot::zero();
    }
    for (const int8_t* step = bytes; step < bytes + kPeakQuads * kQuad; step += kSets * kSetBytes) {
      SHEARS_UNROLL
      for (size_t set = 0; set < kSets; ++set) {
        const typename Dot::Input input(step + set * kSetBytes,
                                        step + set * kSetBytes + kStepColumns);
        SHEARS_UNROLL
        for (size_t v = 0; v < kVectors; ++v) {
          dots[v][set] = Dot::add(dots[v][set], weights[v], input);
        }
      }
    }
    SHEARS_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      Ints<Isa> sum(0);
      SHEARS_UNROLL
      for (size_t t = 0; t < kSets * Dot::kTokens; ++t) {
        sum += Ints<Isa>(Dot::total(dots[v][t / Dot::kTokens], t % Dot::kTokens));
      }
      sum.store_unaligned(sums + row + v * kLanes<Isa>);
    }
  }
}

}  // namespace shears::simd
