// The NEON that every 64-bit ARM core has.
#if !defined(__aarch64__) || !defined(__ARM_NEON)
#error "Compile this file for aarch64 with NEON."
#endif

#include <arm_neon.h>

#include <cstring>

#include "kernels/simd/table.h"

namespace shears {
namespace {

struct Neon {
  using Floats = xsimd::batch<float, xsimd::neon64>;
  using Ints = xsimd::batch<int32_t, xsimd::neon64>;

  static constexpr simd::TileShape kFloatTile{.rows = 6, .sums = 24};
  static constexpr simd::TileShape kIntegerTile{.rows = 4, .sums = 4};

  static uint16x4_t load_64(const void* from) {
    return vreinterpret_u16_u8(vld1_u8(static_cast<const uint8_t*>(from)));
  }
  static Floats load(const Half* from) { return vcvt_f32_f16(vreinterpret_f16_u16(load_64(from))); }
  static Floats load(const Bfloat* from) {
    return vreinterpretq_f32_u32(vshll_n_u16(load_64(from), 16));
  }
  static Ints load_bytes(const void* from) {
    int32_t bytes = 0;
    std::memcpy(&bytes, from, sizeof(bytes));
    const int16x8_t words = vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(bytes)));
    return vmovl_s16(vget_low_s16(words));
  }
  static void store(Half* to, Floats values) {
    vst1_u8(reinterpret_cast<uint8_t*>(to), vreinterpret_u8_f16(vcvt_f16_f32(values)));
  }
  static void store(int8_t* to, Floats values) {
    const int16x4_t words = vqmovn_s32(vcvtq_s32_f32(values));
    const int8x8_t bytes = vqmovn_s16(vcombine_s16(words, words));
    std::memcpy(to, &bytes, Floats::size);
  }

  static Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  static Floats swap_pairs(Floats values) { return vrev64q_f32(values); }
  static Floats pick(unsigned bits, Floats yes, Floats no) {
    return vbslq_f32(vtstq_u32(vdupq_n_u32(bits), uint32x4_t{1, 2, 4, 8}), yes, no);
  }
  template <class Op>
  static Floats fold(Floats v, Op op) {
    v = op(v, Floats(vextq_f32(v, v, 2)));
    return op(v, swap_pairs(v));
  }

  static Ints look_up(const int8_t* table, Ints indices) {
    return vreinterpretq_s32_s8(vqtbl1q_s8(vld1q_s8(table), vreinterpretq_u8_s32(indices)));
  }

  // Two products of bytes fit in 16 bits, since no activation is -128. Each row has two sums.
  struct ByteDot {
    struct Sum {
      int32x4_t first_rows, last_rows;
    };
    struct Weights {
      int8x16_t low, high;
    };
    static constexpr int kBias = 0;

    static Sum zero() { return {vdupq_n_s32(0), vdupq_n_s32(0)}; }
    static Weights prepare(Ints low, Ints high) {
      return {vreinterpretq_s8_s32(low), vreinterpretq_s8_s32(high)};
    }
    static Sum add(Sum sum, const Weights& weights, Ints low, Ints high) {
      const Weights input = prepare(low, high);
      const int16x8_t first = vmlal_s8(vmull_s8(vget_low_s8(weights.low), vget_low_s8(input.low)),
                                       vget_low_s8(weights.high), vget_low_s8(input.high));
      const int16x8_t last =
          vmlal_high_s8(vmull_high_s8(weights.low, input.low), weights.high, input.high);
      return {vpadalq_s16(sum.first_rows, first), vpadalq_s16(sum.last_rows, last)};
    }
    static Ints total(Sum sum) { return vpaddq_s32(sum.first_rows, sum.last_rows); }
  };
  template <int Bits>
  using Dot = ByteDot;
};

}  // namespace

constinit const Kernels kNeonKernels = simd::make_table<Neon>("neon", "neon");

}  // namespace shears
