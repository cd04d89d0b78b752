// Reads a Hugging Face tokenizer: tokenizer.json or GPT-2's older files, and the small ones beside
// them.
#pragma once

#include <cstddef>
#include <filesystem>

#include "tools/support/convert/describe.h"
#include "tools/support/files/json.h"

namespace shears {

// The result has `size` tokens, one for each row of the embedding. `config` is config.json. It
// throws a Failure for a tokenizer whose ids Shears would not reproduce.
VocabularySpec read_tokenizer(const std::filesystem::path& folder, const JsonValue& config,
                              size_t size);

}  // namespace shears
