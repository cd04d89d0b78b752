// AVX2 with FMA and F16C: Haswell, Zen and later.
#include "kernels/isa/avx256.h"

namespace shears {
namespace {

struct Avx2 : Avx256 {
  struct Bytes : Avx256::Bytes {
    static constexpr simd::TileShape kTile{.rows = 3, .sums = 6};

    static Vector multiply(Vector u8, Vector s8) { return _mm256_maddubs_epi16(u8, s8); }
    static Vector add_words(Vector a, Vector b) { return _mm256_add_epi16(a, b); }
    static Vector widen_pairs(Vector words) {
      return _mm256_madd_epi16(words, _mm256_set1_epi16(1));
    }
    static Vector add(Vector a, Vector b) { return _mm256_add_epi32(a, b); }

    struct Signed {
      // One vector of rows, so that more tokens share its magnitudes.
      static constexpr simd::TileShape kTile{.rows = 6, .sums = 6};

      static Signed of(Vector first, Vector second) { return {{first, second}}; }
      Vector multiply(size_t i, Vector input) const {
        return Bytes::multiply(_mm256_abs_epi8(codes[i]), _mm256_sign_epi8(input, codes[i]));
      }
      Vector codes[2];
    };
  };
  template <int Bits>
  using Dot = DotWithoutVnni<Bytes, Bits>;
};

}  // namespace

constinit const Kernels kAvx2Kernels = simd::make_table<Avx2>("avx2", "avx2");

}  // namespace shears
