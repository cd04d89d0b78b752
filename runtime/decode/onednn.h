// oneDNN's float product, in builds that have it. Unlike all else here, it allocates.
#pragma once

#include <cstddef>

#include "runtime/base/status.h"

namespace shears {

Status check_built_with_onednn();
// Loads its shared library, if that has not been done.
Status load_onednn();

// output[rows][columns] = left[rows][depth] x right[depth][columns]
struct FloatProduct {
  const float* left;
  size_t left_stride;
  const float* right;
  size_t rows;
  size_t depth;
  size_t columns;
  float* output;
  size_t output_stride;
  bool accumulate;
};

// It runs on the calling thread. False if it could not, for want of memory or of oneDNN itself.
bool onednn_multiply(const FloatProduct& job);

}  // namespace shears
