// The primitives that NEON has on 32-bit and on 64-bit ARM.
#pragma once

#ifndef __ARM_NEON
#error "Compile this file with NEON."
#endif

#include <arm_neon.h>

#include <cstring>

#include "kernels/simd/table.h"

namespace shears {
namespace {

template <class Arch>
struct Arm {
  using Floats = xsimd::batch<float, Arch>;
  using Ints = xsimd::batch<int32_t, Arch>;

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
  static Ints load_bytes(const void* tile, size_t vector) {
    const int8x16_t bytes = vld1q_s8(static_cast<const int8_t*>(tile));
    const int16x8_t words = vmovl_s8(vector < 2 ? vget_low_s8(bytes) : vget_high_s8(bytes));
    return vmovl_s16(vector % 2 == 0 ? vget_low_s16(words) : vget_high_s16(words));
  }
  static Ints shift_bytes_down(Ints bytes, int bits) {
    return vreinterpretq_s32_u8(vreinterpretq_u8_s32(bytes) >> static_cast<uint8_t>(bits));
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
};

// ARM multiplies signed bytes by signed bytes, so the codes lose their zero point beforehand.
struct SignedDot {
  struct Weights {
    int8x16_t first, second;
  };
  static constexpr size_t kTokens = 1;
  static constexpr size_t kSumSteps = 4;

  static constexpr int excess(int /*zero*/) { return 0; }
  static Weights prepare(int32x4_t first, int32x4_t second, int zero) {
    const int8x16_t zeros = vdupq_n_s8(static_cast<int8_t>(zero));
    return {vreinterpretq_s8_s32(first) - zeros, vreinterpretq_s8_s32(second) - zeros};
  }

  template <size_t Count>
  static int32x4_t sum_of(const int8_t* columns) {
    int16x8_t words = vpaddlq_s8(vld1q_s8(columns));
    if constexpr (Count == 32) words = vpadalq_s8(words, vld1q_s8(columns + 16));
    int32x4_t sums = vpaddlq_s16(words);
    sums += vextq_s32(sums, sums, 2);
    return sums + vrev64q_s32(sums);
  }
};

// Without a dot product, bytes are multiplied into 16-bit lanes, two rows at a time. The ISA's
// Bytes has those operations.
template <class Bytes>
struct WideningDot : SignedDot {
  using Input = typename Bytes::Quads;
  static constexpr simd::TileShape kTile = Bytes::kTile;
};

// A group's products with codes of up to six bits fit in those lanes, so sums widen only once.
template <class Bytes>
struct NarrowDot : WideningDot<Bytes> {
  struct Sum {
    int16x8_t low, high;
  };

  static Sum zero() { return {vdupq_n_s16(0), vdupq_n_s16(0)}; }
  static Sum add(Sum sum, const auto& weights, const auto& input) {
    sum = {Bytes::add_low(sum.low, weights.first, input.first),
           Bytes::add_high(sum.high, weights.first, input.first)};
    return {Bytes::add_low(sum.low, weights.second, input.second),
            Bytes::add_high(sum.high, weights.second, input.second)};
  }
  static int32x4_t total(Sum sum, size_t /*token*/) {
    return Bytes::add_pairs(vpaddlq_s16(sum.low), vpaddlq_s16(sum.high));
  }
};

// Only two products of whole bytes fit, and only since no activation is -128.
template <class Bytes>
struct ByteDot : WideningDot<Bytes> {
  struct Sum {
    int32x4_t low, high;
  };

  static Sum zero() { return {vdupq_n_s32(0), vdupq_n_s32(0)}; }
  static Sum add(Sum sum, const auto& weights, const auto& input) {
    const int16x8_t low = Bytes::low(weights.first, input.first);
    const int16x8_t high = Bytes::high(weights.first, input.first);
    return {vpadalq_s16(sum.low, Bytes::add_low(low, weights.second, input.second)),
            vpadalq_s16(sum.high, Bytes::add_high(high, weights.second, input.second))};
  }
  static int32x4_t total(Sum sum, size_t /*token*/) { return Bytes::add_pairs(sum.low, sum.high); }
};

template <class Bytes, int Bits>
using DotWithoutDotprod = std::conditional_t<Bits <= 6, NarrowDot<Bytes>, ByteDot<Bytes>>;

}  // namespace
}  // namespace shears
