// The dot product of Armv8.2: Cortex-A55, A76 and later.
#ifndef __ARM_FEATURE_DOTPROD
#error "Compile this file with +dotprod."
#endif

#include "kernels/isa/aarch64.h"

namespace shears {
namespace {

struct Dotprod : InOrder {
  struct LaneDot : SignedDot {
    static constexpr simd::TileShape kTile{.rows = 4, .sums = 8};
    using Sum = int32x4_t;
    struct Input {
      Input(const int8_t* step, const int8_t* /*next*/) : quads(vld1_s8(step)) {}
      int8x8_t quads;
    };

    static Sum zero() { return vdupq_n_s32(0); }
    static Sum add(Sum sum, const Weights& weights, Input input) {
      sum = vdotq_lane_s32(sum, weights.first, input.quads, 0);
      return vdotq_lane_s32(sum, weights.second, input.quads, 1);
    }
    static Ints total(Sum sum, size_t /*token*/) { return sum; }
  };
  template <int Bits>
  using Dot = LaneDot;
};

}  // namespace

constinit const ByteKernels kDotprodKernels = simd::make_byte_table<Dotprod>();

}  // namespace shears
