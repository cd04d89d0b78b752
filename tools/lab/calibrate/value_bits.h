// Finds the layers whose coarse values need more bits than usual.
#pragma once

#include "tools/lab/calibrate/calibration.h"

namespace shears {

// ProfileData::value_bits, for the rest of a profile. It reads `length` tokens of each text.
ErrorTable fit_value_bits(const Workbench& bench, ProfileData data, size_t length);

}  // namespace shears
