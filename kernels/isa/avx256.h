// The primitives that AVX2 has with or without VNNI.
#pragma once

#if !defined(__AVX2__) || !defined(__FMA__) || !defined(__F16C__)
#error "Compile this file with AVX2, FMA and F16C."
#endif

#include <immintrin.h>

#include "kernels/isa/x86.h"
#include "kernels/simd/table.h"

namespace shears {
namespace {

struct Avx256 {
  using Floats = xsimd::batch<float, xsimd::fma3<xsimd::avx2>>;
  using Ints = xsimd::batch<int32_t, xsimd::fma3<xsimd::avx2>>;

  static constexpr simd::TileShape kFloatTile{.rows = 6, .sums = 12};
  static constexpr simd::TileShape kCodeTile{.rows = 6, .sums = 6};
  static constexpr simd::TileShape kNibbleCodeTile{.rows = 4, .sums = 8};
  static constexpr size_t kVectorsForOne = 4;
  static constexpr size_t kVectorsForFew = 1;

  static __m128i load_128(const void* from) {
    return _mm_loadu_si128(static_cast<const __m128i*>(from));
  }
  static Floats load(const Half* from) { return _mm256_cvtph_ps(load_128(from)); }
  static Floats load(const Bfloat* from) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_128(from)), 16));
  }
  static Ints load_bytes(const void* from) { return _mm256_cvtepi8_epi32(_mm_loadu_si64(from)); }
  static void store(Half* to, Floats values) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                     _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  }
  static void store(int8_t* to, Floats values) {
    const __m256i ints = _mm256_cvtps_epi32(values);
    const __m128i words =
        _mm_packs_epi32(_mm256_castsi256_si128(ints), _mm256_extracti128_si256(ints, 1));
    _mm_storeu_si64(to, _mm_packs_epi16(words, words));
  }

  static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  static Floats swap_pairs(Floats values) { return _mm256_permute_ps(values, 0b10'11'00'01); }
  static Floats pick(unsigned bits, Floats yes, Floats no) {
    const __m256i to_sign = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
    const __m256i signs = _mm256_sllv_epi32(_mm256_set1_epi32(static_cast<int>(bits)), to_sign);
    return _mm256_blendv_ps(no, yes, _mm256_castsi256_ps(signs));
  }
  template <class Op>
  static Floats fold(Floats v, Op op) {
    v = op(v, Floats(_mm256_permute2f128_ps(v, v, 1)));
    v = op(v, Floats(_mm256_permute_ps(v, 0b01'00'11'10)));
    return op(v, swap_pairs(v));
  }

  static Ints look_up(const int8_t* table, Ints indices) {
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_128(table)), indices);
  }

  struct Bytes {
    using Vector = __m256i;
    static Vector broadcast(int32_t quad) { return _mm256_set1_epi32(quad); }
  };
};

}  // namespace
}  // namespace shears
