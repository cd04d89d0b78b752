// A chat format, filled in for one model and one day. It is immutable once built.
#pragma once

#include <array>
#include <chrono>
#include <span>
#include <string_view>

#include "runtime/base/arena.h"
#include "runtime/text/chat_format.h"
#include "runtime/text/tokenizer.h"

namespace shears {

class Chat {
 public:
  // `format` is null if the model has none.
  Chat(Arena& arena, const Vocabulary& vocabulary, const ChatFormat* format);
  // The date is that of UTC, since the local one would need the system's tables.
  void build(const Vocabulary& vocabulary, const Tokenizer& tokenizer,
             std::chrono::system_clock::time_point now = std::chrono::system_clock::now());

  const ChatFormat* format() const { return format_; }
  // The token that a chat starts with, or kNoToken.
  Token bos() const { return bos_; }
  // What the model's template supplies when a chat has no system prompt, or empty.
  std::string_view own_prompt() const { return own_prompt_; }

  // Takes the next piece off the front of some markup, with any {name} filled in.
  std::string_view pop_markup(std::string_view& markup) const;

 private:
  using Date = std::array<char, 32>;

  const ChatFormat* format_;
  Token bos_;
  std::span<char> prompt_bytes_;
  std::string_view own_prompt_;
  std::string_view bos_text_;
  std::string_view eos_text_;
  Date date_{};
  Date short_date_{};
};

}  // namespace shears
