// NEON on 32-bit ARM, with VFPv4's fused multiply-add: Cortex-A7, A15 and later.
#if !defined(__arm__) || !defined(__ARM_FEATURE_FMA)
#error "Compile this file for 32-bit ARM with VFPv4."
#endif

#include "kernels/isa/arm.h"

namespace shears {
namespace {

// It has half the registers of aarch64, and names both halves of each.
struct Armv7 : Arm<xsimd::neon> {
  static constexpr simd::TileShape kFloatTile{.rows = 4, .sums = 8};
  static constexpr simd::TileShape kCodeTile{.rows = 3, .sums = 3};
  static constexpr size_t kVectorsForOne = 2;
  static constexpr size_t kVectorsForFew = 1;

  static Ints look_up(const int8_t* table, Ints indices) {
    const int8x8x2_t halves = {vld1_s8(table), vld1_s8(table + 8)};
    const int8x16_t bytes = vreinterpretq_s8_s32(indices);
    return vreinterpretq_s32_s8(
        vcombine_s8(vtbl2_s8(halves, vget_low_s8(bytes)), vtbl2_s8(halves, vget_high_s8(bytes))));
  }

  struct Bytes {
    static constexpr simd::TileShape kTile = kCodeTile;

    struct Quads {
      Quads(const int8_t* step, const int8_t* /*next*/) {
        const int32x2x2_t quads = vld2_dup_s32(reinterpret_cast<const int32_t*>(step));
        first = vreinterpret_s8_s32(quads.val[0]);
        second = vreinterpret_s8_s32(quads.val[1]);
      }
      int8x8_t first, second;
    };

    static int16x8_t low(int8x16_t a, int8x8_t b) { return vmull_s8(vget_low_s8(a), b); }
    static int16x8_t high(int8x16_t a, int8x8_t b) { return vmull_s8(vget_high_s8(a), b); }
    static int16x8_t add_low(int16x8_t sum, int8x16_t a, int8x8_t b) {
      return vmlal_s8(sum, vget_low_s8(a), b);
    }
    static int16x8_t add_high(int16x8_t sum, int8x16_t a, int8x8_t b) {
      return vmlal_s8(sum, vget_high_s8(a), b);
    }
    static int32x4_t add_pairs(int32x4_t a, int32x4_t b) {
      return vcombine_s32(vpadd_s32(vget_low_s32(a), vget_high_s32(a)),
                          vpadd_s32(vget_low_s32(b), vget_high_s32(b)));
    }
  };
  template <int Bits>
  using Dot = DotWithoutDotprod<Bytes, Bits>;
};

}  // namespace

constinit const Kernels kNeonKernels = simd::make_table<Armv7>("neon", "neon");

}  // namespace shears
