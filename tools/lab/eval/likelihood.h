// An item's prompt, which is solved examples and then the item, and how likely a model finds each
// of its choices.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/decode/engine.h"
#include "tools/lab/eval/tasks.h"
#include "tools/lab/measure/text_coder.h"

namespace shears {

// `shots` solved items other than items[index], each followed by a blank line. There must be so
// many. They depend only on the file, the index and the seed.
std::string draw_examples(std::span<const Item> items, size_t index, size_t shots, uint64_t seed);

// The tokens that all choices begin with, and a branch for each.
struct ChoicePrompt {
  struct Branch {
    std::vector<Token> tokens;
    size_t first_scored;  // At least 1: the branch holds the token that predicts it.
  };

  // With the longest branch.
  size_t length() const;

  std::vector<Token> prefix;
  std::vector<Branch> branches;
};

// Throws Failure if a choice leaves nothing to score, or nothing to predict it from.
ChoicePrompt encode_prompt(TextCoder& coder, const std::string& examples, const Item& item);

// For each branch, the sum of its scored tokens' log-probabilities. The prefix is read once, with
// its first `keep` tokens pinned. The engine needs all_logits, and a conversation for each branch.
std::vector<double> log_likelihoods(Engine& engine, const ChoicePrompt& prompt, size_t keep);

}  // namespace shears
