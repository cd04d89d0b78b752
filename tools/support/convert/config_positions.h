// Reads from a config.json how each layer treats positions: its RoPE and its sliding window.
#pragma once

#include "tools/support/convert/config_fields.h"

namespace shears {

// The sizes in `shape` have been checked. It throws a Failure for a scaling that Shears lacks.
void read_positions(const ConfigFields& config, const Architecture& architecture, Shape& shape);

}  // namespace shears
