// The primitives that AVX-512 has with or without VNNI.
#pragma once

#if !defined(__AVX512BW__) || !defined(__AVX512DQ__) || !defined(__AVX512VL__)
#error "Compile this file with AVX-512 F, CD, DQ, BW and VL."
#endif

// GCC 12.2 warns about the undefined vectors in its own intrinsics.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "kernels/isa/x86.h"
#include "kernels/simd/table.h"

namespace shears {
namespace {

struct Avx512 {
  using Floats = xsimd::batch<float, xsimd::avx512bw>;
  using Ints = xsimd::batch<int32_t, xsimd::avx512bw>;

  static constexpr simd::TileShape kFloatTile{.rows = 12, .sums = 24};
  static constexpr simd::TileShape kCodeTile{.rows = 6, .sums = 12};
  static constexpr size_t kVectorsForOne = 2;
  static constexpr size_t kVectorsForFew = 2;

  static Floats load(const Half* from) { return _mm512_cvtph_ps(_mm256_loadu_epi16(from)); }
  static Floats load(const Bfloat* from) {
    const __m512i words = _mm512_cvtepu16_epi32(_mm256_loadu_epi16(from));
    return _mm512_castsi512_ps(_mm512_slli_epi32(words, 16));
  }
  static Ints load_bytes(const void* from) { return _mm512_cvtepi8_epi32(_mm_loadu_epi8(from)); }
  static void store(Half* to, Floats values) {
    _mm256_storeu_epi16(to, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  }
  static void store(int8_t* to, Floats values) {
    _mm_storeu_epi8(to, _mm512_cvtsepi32_epi8(_mm512_cvtps_epi32(values)));
  }

  static Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static Floats swap_pairs(Floats values) { return _mm512_permute_ps(values, 0b10'11'00'01); }
  static Floats pick(unsigned bits, Floats yes, Floats no) {
    return _mm512_mask_blend_ps(static_cast<__mmask16>(bits), no, yes);
  }
  template <class Op>
  static Floats fold(Floats v, Op op) {
    v = op(v, Floats(_mm512_shuffle_f32x4(v, v, 0b01'00'11'10)));
    v = op(v, Floats(_mm512_shuffle_f32x4(v, v, 0b10'11'00'01)));
    v = op(v, Floats(_mm512_permute_ps(v, 0b01'00'11'10)));
    return op(v, swap_pairs(v));
  }

  static Ints look_up(const int8_t* table, Ints indices) {
    return _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_epi8(table)), indices);
  }

  struct Bytes {
    using Vector = __m512i;
    static constexpr simd::TileShape kTile{.rows = 6, .sums = 12};

    static Vector broadcast(int32_t quad) { return _mm512_set1_epi32(quad); }
  };
};

}  // namespace
}  // namespace shears
