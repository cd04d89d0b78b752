// How likely a model finds each choice of a prompt.
#pragma once

#include <vector>

#include "runtime/decode/engine.h"
#include "tools/lab/eval/few_shot.h"

namespace shears {

// For each branch, the sum of its scored tokens' log-probabilities. The trunk is read once, with
// its first `keep` tokens pinned. The engine needs all_logits, and a conversation for each branch.
std::vector<double> log_likelihoods(Engine& engine, const ChoicePrompt& prompt, size_t keep);

}  // namespace shears
