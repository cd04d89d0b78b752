// The most that this machine does in a second, with an engine's threads and kernels.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/decode/options.h"

namespace shears {

// Each is the best of several passes.
double peak_read_bytes(std::span<const std::byte> bytes, const EngineOptions& options);
double peak_multiply_adds(const EngineOptions& options);  // Of 8-bit integers.

}  // namespace shears
