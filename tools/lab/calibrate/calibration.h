// Measures a model's profile on some text. docs/profiles.md gives the method.
#pragma once

#include <cstddef>

#include "tools/lab/calibrate/workbench.h"
#include "tools/support/convert/profile_file.h"

namespace shears {

// Shorter horizons than `longest` are measured on pieces of the texts.
ProfileData calibrate(const Workbench& bench, size_t longest, size_t max_trials);

}  // namespace shears
