// The standard GGUF metadata for a model of a given shape.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "models/architecture.h"
#include "runtime/model/shape.h"
#include "tools/support/convert/gguf_writer.h"

namespace shears {

// As tokenizer.ggml.token_type numbers them.
enum class GgufTokenType : int32_t {
  normal = 1,
  control = 3,
  user_defined = 4,
  unused = 5,
  byte = 6
};

// A byte-level BPE tokenizer, or with scores or as Gemma 4's a SentencePiece one. Tokens are
// spelled as in a file.
struct VocabularySpec {
  // As `pre_tokenizer`: SentencePiece's spelling, with merges.
  static constexpr const char* kGemma4 = "gemma4";

  struct Entry {
    std::string text;
    GgufTokenType type = GgufTokenType::unused;
    uint8_t strips = 0;  // kStripsLeft, kStripsRight or both.
  };

  std::vector<Entry> tokens;        // By id. One that is left unused gets a placeholder's name.
  std::vector<std::string> merges;  // "left right", best first.
  std::vector<float> scores;        // In place of merges: one for each token.
  std::string pre_tokenizer;
  std::optional<bool> whole_words;  // Only if the pre-tokenizer's name implies otherwise.
  bool add_space = false;
  std::optional<uint32_t> bos, eos, unknown, padding;
  std::vector<uint32_t> other_end_tokens;  // Beside the EOS.
  bool add_bos = false;
  std::string chat_template;  // Empty if there is none.
};

// `type` is that of most matrices.
Metadata describe_model(const Architecture& architecture, const Shape& shape, WeightType type,
                        const VocabularySpec& vocabulary);

}  // namespace shears
