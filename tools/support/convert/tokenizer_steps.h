// Recognises what a tokenizer.json does to a text before it merges.
#pragma once

#include <string>
#include <vector>

#include "tools/support/files/json_value.h"

namespace shears {

struct TokenizerKind {
  std::string pre_tokenizer;  // The value of tokenizer.ggml.pre.
  bool sentence_piece = false;
  bool add_space = false;
};

// Throws a Failure unless Shears has the same steps.
TokenizerKind recognise_tokenizer(const JsonValue& tokenizer);

// A stage of the tokenizer is absent, one step, or a Sequence whose `list` holds the steps.
std::vector<JsonValue> steps_of(const JsonValue& stage, const std::string& list);

}  // namespace shears
