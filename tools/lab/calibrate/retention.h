// Learns to tell, from a token's key and value, how much a KV head will come back to it.
#pragma once

#include "tools/lab/calibrate/calibration.h"

namespace shears {

// A profile's retention, from pieces of the texts' first `longest` tokens.
ErrorTable learn_retention(const Workbench& bench, size_t longest);

}  // namespace shears
