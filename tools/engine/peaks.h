// The most that this machine does in a second, with an engine's threads and kernels.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/decode/options.h"

namespace shears {

struct Peaks {
  // Raises each figure to the best of several passes, which read `bytes`.
  void measure(std::span<const std::byte> bytes, const EngineOptions& options);

  double read_bytes = 0;     // The limit on decoding.
  double multiply_adds = 0;  // Of 8-bit integers: the limit on prompts, with quantized weights.
};

}  // namespace shears
