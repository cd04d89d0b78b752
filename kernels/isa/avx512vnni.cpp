// AVX-512 with VNNI: Cascade Lake, Ice Lake, Zen 4 and later.
#ifndef __AVX512VNNI__
#error "Compile this file with AVX-512 VNNI."
#endif

#include "kernels/isa/avx512.h"

namespace shears {
namespace {

struct Avx512Vnni : Avx512 {
  struct Bytes : Avx512::Bytes {
    static Vector add_quads(Vector sum, Vector u8, Vector s8) {
      return _mm512_dpbusd_epi32(sum, u8, s8);
    }
  };
  template <int Bits>
  using Dot = DotWithVnni<Bytes, Bits>;
};

}  // namespace

constinit const ByteKernels kAvx512VnniKernels = simd::make_byte_table<Avx512Vnni>();

}  // namespace shears
