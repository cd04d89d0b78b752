// Finds the layers whose keys must not be rounded.
#pragma once

#include "runtime/model/model.h"

namespace shears {

// Rounding a key moves a score in proportion to the lengths of both the key and the query. In a few
// layers, such as Qwen's first, biases or gains make both so long that even a half has too few
// bits.
LayerSet find_outlier_keys(const Model& model);

}  // namespace shears
