// The tables of kernels. A build holds those of its own architecture; kernels/dispatch.h chooses.
#pragma once

#include "kernels/kernels.h"

namespace shears {

extern const Kernels kScalarKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512BwKernels;
extern const Kernels kNeonKernels;

// For ISAs that add to another only better products of bytes. They take all else from its table, so
// that a binary for a small device holds that once.
struct ByteKernels {
  decltype(Kernels::multiply) multiply;  // Null for floats.
  decltype(Kernels::multiply_codes) multiply_codes;
  decltype(Kernels::peak_macs) peak_macs;
};
extern const ByteKernels kAvxVnniKernels;
extern const ByteKernels kAvx512VnniKernels;
extern const ByteKernels kDotprodKernels;
extern const ByteKernels kI8mmKernels;

}  // namespace shears
