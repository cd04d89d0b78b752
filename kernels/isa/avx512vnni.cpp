// AVX-512 with VNNI: Cascade Lake, Ice Lake, Zen 4 and later.
#ifndef __AVX512VNNI__
#error "Compile this file with AVX-512 VNNI."
#endif

#include "kernels/isa/avx512.h"

namespace shears {
namespace {

struct Avx512Vnni : Avx512 {
  // vpdpbusd needs unsigned weights. Flipping the top bit of a signed byte adds 128.
  template <int Bias>
  struct BiasedDot : UnsignedDot<Bytes> {
    struct Weights {
      __m512i first, second;
    };

    static constexpr int excess(int zero) { return zero + Bias; }
    static Weights prepare(Ints first, Ints second, int /*zero*/) {
      const Ints flip = _mm512_set1_epi8(static_cast<char>(Bias));
      return {first ^ flip, second ^ flip};
    }
    static Sum add(Sum sum, const Weights& weights, const Input& input) {
      return in_order(_mm512_dpbusd_epi32(_mm512_dpbusd_epi32(sum, weights.first, input.first),
                                          weights.second, input.second));
    }
    static Ints total(Sum sum, size_t /*token*/) { return sum; }
  };
  template <int Bits>
  using Dot = BiasedDot<Bits == 8 ? 128 : 0>;
};

}  // namespace

constinit const Kernels kAvx512VnniKernels = simd::make_table<Avx512Vnni>("avx512", "avx512vnni");

}  // namespace shears
