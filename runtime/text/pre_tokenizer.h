// The ways in which models cut text into words before merging, as a table of data.
#pragma once

#include <string_view>

#include "runtime/base/status.h"

namespace shears {

struct PreTokenizer {
  const char* name;          // The value of tokenizer.ggml.pre.
  const char* pattern;       // PCRE2 syntax. It matches the first word of any text.
  bool adds_bos = false;     // For files that do not say.
  bool whole_words = false;  // Whether a word that is a token skips merging.
  bool nfc = false;          // Whether the text is normalized first.
};

// SentencePiece has no words: it merges a whole text, from its characters.
inline constexpr PreTokenizer kNoPreTokenizer{
    .name = "default", .pattern = nullptr, .adds_bos = true};

// The error names the pre-tokenizers that there are.
Result<PreTokenizer> find_pre_tokenizer(std::string_view name);

}  // namespace shears
