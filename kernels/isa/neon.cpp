// NEON on aarch64: Cortex-A53, A72 and every later core.
#include "kernels/isa/aarch64.h"
#include "kernels/isa/neon_tiles.h"

namespace shears {
namespace {

struct Neon : InOrder {
  static constexpr simd::TileShape kFloatTile{.rows = 6, .sums = 24};

  struct Bytes {
    static constexpr simd::TileShape kTile{.rows = 4, .sums = 8};

    struct Quads {
      Quads(const int8_t* step, const int8_t* /*next*/) {
        const int32x4x2_t quads = vld2q_dup_s32(reinterpret_cast<const int32_t*>(step));
        first = vreinterpretq_s8_s32(quads.val[0]);
        second = vreinterpretq_s8_s32(quads.val[1]);
      }
      int8x16_t first, second;
    };

    static int16x8_t low(int8x16_t a, int8x16_t b) {
      return vmull_s8(vget_low_s8(a), vget_low_s8(b));
    }
    static int16x8_t high(int8x16_t a, int8x16_t b) { return vmull_high_s8(a, b); }
    static int16x8_t add_low(int16x8_t sum, int8x16_t a, int8x16_t b) {
      return vmlal_s8(sum, vget_low_s8(a), vget_low_s8(b));
    }
    static int16x8_t add_high(int16x8_t sum, int8x16_t a, int8x16_t b) {
      return vmlal_high_s8(sum, a, b);
    }
    static int32x4_t add_pairs(int32x4_t a, int32x4_t b) { return vpaddq_s32(a, b); }
  };
  template <int Bits>
  using Dot = DotWithoutDotprod<Bytes, Bits>;
};

struct NeonForMany : Aarch64 {
  template <int Bits>
  using Dot = TiledDot<Bits == 5 ? 6 : Bits>;
};

}  // namespace

constinit const Kernels kNeonKernels = simd::make_table<Neon, NeonForMany>("neon", "neon");

}  // namespace shears
