// Panels that are cut into planes: putting them together, and bounding their products.
#pragma once

#include <cstring>
#include <limits>

#include "kernels/simd/common.h"
#include "kernels/simd/float_product.h"

namespace shears::simd {

template <class Isa>
SHEARS_KERNEL void join_planes(Planes planes, Planes next, size_t columns, std::byte* panel) {
  auto* whole = reinterpret_cast<PanelBlock<BlockQ8>*>(panel);
  for (size_t b = 0; b < columns / kBlockColumns; ++b) {
    const HighBlock& high = planes.high[b];
    const LowBlock& low = planes.low[b];
    prefetch<Fetch::to_read_later, sizeof(high)>(next.high, b * sizeof(high));
    prefetch<Fetch::to_read_later, sizeof(low)>(next.low, b * sizeof(low));
    std::memcpy(whole[b].f16_fields, high.f16_fields, sizeof(high.f16_fields));
    for (size_t row = 0; row < kPanelRows; row += kLanes<Isa>) {
      Ints<Isa> quads[kBlockColumns / kQuad];
      SHEARS_UNROLL
      for (size_t quad = 0; quad < kBlockColumns / kQuad; ++quad) {
        quads[quad] = join_quad<Ints<Isa>>(high, low, quad, [&](const int32_t* rows) {
          return Ints<Isa>::load_unaligned(rows + row);
        });
      }
      SHEARS_UNROLL
      for (size_t quad = 0; quad < kBlockColumns / kQuad; ++quad) {
        quads[quad].store_unaligned(&whole[b].quads[quad][row]);
      }
    }
  }
}

template <class Isa>
SHEARS_KERNEL float find_ceiling(const Ceiling& job) {
  using F = Floats<Isa>;
  F centres[kPanelVectors<Isa>];
  F radii[kPanelVectors<Isa>];
  SHEARS_UNROLL
  for (size_t v = 0; v < kPanelVectors<Isa>; ++v) {
    centres[v] = load<Isa>(job.products + v * kLanes<Isa>) * F(1 << kLowBits);
    radii[v] = F(kMinMagnitude);
  }
  for (size_t b = 0; b < job.columns / kBlockColumns; ++b) {
    // The product has asked for one page of the next panel. Memory would now be idle.
    prefetch<Fetch::to_read_soon, kCacheLine>(job.high + job.columns / kBlockColumns,
                                              kSmallPage + b * kCacheLine);
    SHEARS_UNROLL
    for (size_t v = 0; v < kPanelVectors<Isa>; ++v) {
      const F scales = Isa::load(&job.high[b].f16_fields[0][v * kLanes<Isa>]);
      centres[v] = Isa::fma(scales, F(job.slacks[b].centre), centres[v]);
      radii[v] = Isa::fma(xsimd::abs(scales), F(job.slacks[b].radius), radii[v]);
    }
  }
  const F infinity(std::numeric_limits<float>::infinity());
  F ceiling = -infinity;
  SHEARS_UNROLL
  for (size_t v = 0; v < kPanelVectors<Isa>; ++v) {
    const F bound =
        centres[v] + xsimd::min(radii[v], Isa::fma(radii[v], F(kRoundingShare), F(job.low_bound)));
    ceiling = xsimd::max(ceiling, xsimd::select(xsimd::abs(bound) < infinity, bound, infinity));
  }
  return lane_max<Isa>(ceiling).get(0);
}

}  // namespace shears::simd
