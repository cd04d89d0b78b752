// How much the model's predictions feel an error in each head. Heads differ a hundredfold in this.
#pragma once

#include <cstddef>
#include <vector>

#include "tools/lab/calibrate/workbench.h"

namespace shears {

// For each KV head of each layer, the KL that one unit of its ErrorMeter error causes. A trial
// gives one head the least budget, and reads the first `length` tokens of each text. If there are
// more heads than `max_trials`, neighbours in a layer share one.
std::vector<double> measure_sensitivities(const Workbench& bench, size_t length, size_t max_trials);

}  // namespace shears
