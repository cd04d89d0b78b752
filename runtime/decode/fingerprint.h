// Tells the model that a state was saved with from any other, its fine-tunes and other types too.
#pragma once

#include <cstdint>

#include "runtime/decode/engine.h"

namespace shears {

// It hashes the sizes and a sample of every matrix. It is the same on every CPU, and whether the
// weights are repacked or not. Saved states hold it, so it must never change.
uint64_t fingerprint_of(const Engine& engine);

}  // namespace shears
