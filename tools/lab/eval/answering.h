// Asks questions only after a long document or a long chat, through the engine that users get.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/support/engine/engine_flags.h"

namespace shears {

// Where the answer to a question about a document is to come from.
inline constexpr const char* kWays[] = {"document", "skim", "paragraph"};

struct AnsweringOptions {
  std::vector<std::string> ways{std::begin(kWays), std::end(kWays)};
  size_t skip_articles = 0;
  std::optional<std::string> talk;  // A file in SQuAD's format.
};

// The questions that were asked in one way, or about one kind of fact.
struct AnswerRow {
  struct Reply {
    std::string question;
    std::string text;
    bool is_right;
    uint64_t recalled_tokens;
  };

  size_t right() const;

  std::string name;
  uint64_t tokens = 0;  // Those that were read before the questions.
  std::vector<Reply> replies{};
};

// All articles are one document. Up to `items` of its questions are asked, evenly spread.
std::vector<AnswerRow> answer_about_document(const EngineFlags& flags, const std::string& path,
                                             const AnsweringOptions& options, size_t items);
// The facts of `path` are told in the course of a chat, which has `lengths` tokens of other talk.
std::vector<AnswerRow> answer_about_chat(const EngineFlags& flags, const std::string& path,
                                         const AnsweringOptions& options,
                                         std::span<const size_t> lengths);

}  // namespace shears
