// AVX-512 without VNNI: Skylake servers.
#include "kernels/isa/avx512.h"

namespace shears {
namespace {

struct Avx512Bw : Avx512 {
  struct Bytes : Avx512::Bytes {
    static Vector multiply(Vector u8, Vector s8) { return _mm512_maddubs_epi16(u8, s8); }
    static Vector add_words(Vector a, Vector b) { return _mm512_add_epi16(a, b); }
    static Vector widen_pairs(Vector words) {
      return _mm512_madd_epi16(words, _mm512_set1_epi16(1));
    }
    static Vector add(Vector a, Vector b) { return _mm512_add_epi32(a, b); }

    struct Signed {
      static constexpr simd::TileShape kTile = Bytes::kTile;

      static Signed of(Vector first, Vector second) {
        return {{_mm512_abs_epi8(first), _mm512_abs_epi8(second)},
                {_mm512_movepi8_mask(first), _mm512_movepi8_mask(second)}};
      }
      Vector multiply(size_t i, Vector input) const {
        input = _mm512_mask_sub_epi8(input, negative[i], _mm512_setzero_si512(), input);
        return Bytes::multiply(magnitudes[i], input);
      }
      Vector magnitudes[2];
      __mmask64 negative[2];
    };
  };
  template <int Bits>
  using Dot = DotWithoutVnni<Bytes, Bits>;
};

}  // namespace

constinit const Kernels kAvx512BwKernels = simd::make_table<Avx512Bw>("avx512", "avx512bw");

}  // namespace shears
