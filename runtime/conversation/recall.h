// Recall: searches a history for the question that a user's turn ends with, and words what it finds
// as more of that turn. It holds scratch, so the conversations of an engine share one.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "runtime/conversation/history.h"
#include "runtime/decode/engine.h"
#include "runtime/text/search.h"

namespace shears {

class Recall {
 public:
  // The passages, and the question again. It is empty if nothing matches, has at most `max_tokens`,
  // and lasts until the next call. The history ends with the user's message.
  std::string_view text_for(const History& history, const Cache& cache, Engine& engine,
                            size_t max_tokens);

 private:
  static constexpr size_t kQuestionBytes = 1024;
  struct Question {
    std::string_view text;
    uint64_t start;  // Its first position,
    uint64_t turn;   // and that of its turn, as far as the history has it.
  };

  static Question question_before(uint64_t end, const History& history, const Tokenizer& tokenizer,
                                  std::span<char> room);
  void search(const History& history, const Cache& cache, const Tokenizer& tokenizer, uint64_t end);
  std::string_view word(std::span<const Search::Passage> passages, std::string_view question,
                        bool is_raw);

  Search search_;
  std::array<char, kQuestionBytes> question_;
  std::array<char, kQuestionBytes> earlier_question_;
  std::array<char, Search::kUsualBytes + kQuestionBytes + 256> text_;
};

}  // namespace shears
