// AVX2 with VNNI: Intel's cores from Alder Lake on, such as the N100's, which have no AVX-512.
#ifndef __AVXVNNI__
#error "Compile this file with AVX-VNNI."
#endif

#include "kernels/isa/avx256.h"

namespace shears {
namespace {

struct AvxVnni : Avx256 {
  struct Bytes : Avx256::Bytes {
    static constexpr simd::TileShape kTile{.rows = 4, .sums = 8};

    static Vector add_quads(Vector sum, Vector u8, Vector s8) {
      return _mm256_dpbusd_avx_epi32(sum, u8, s8);
    }
  };
  template <int Bits>
  using Dot = DotWithVnni<Bytes, Bits>;
};

}  // namespace

constinit const ByteKernels kAvxVnniKernels = simd::make_byte_table<AvxVnni>();

}  // namespace shears
