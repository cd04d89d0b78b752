// A chat format, filled in for one model and one day. It is immutable once built.
#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/base/arena.h"
#include "runtime/text/chat_format.h"
#include "runtime/text/tokenizer.h"

namespace shears {

class Chat {
 public:
  using Time = std::chrono::system_clock::time_point;

  // `format` is null if the model has none. It must last until build(), which copies it.
  Chat(Arena& arena, const Vocabulary& vocabulary, const ChatFormat* format);
  void build(const Vocabulary& vocabulary, const Tokenizer& tokenizer);
  // The same without a model. The date is that of UTC, since the local one needs the system's
  // tables.
  Chat(Arena& arena, std::string_view jinja, const ChatFormat* format, Token bos);
  void build(std::string_view jinja, std::string_view bos_text, std::string_view eos_text,
             Time now);

  const ChatFormat* format() const { return format_ ? &*format_ : nullptr; }
  // The token that a chat starts with, or kNoToken.
  Token bos() const { return bos_; }
  // What the model's template supplies when a chat has no system prompt, or empty.
  std::string_view own_prompt() const { return own_prompt_; }

  // Takes the next piece off the front of some markup, with any {name} filled in.
  std::string_view pop_markup(std::string_view& markup) const;

 private:
  using Date = std::array<char, 32>;

  std::optional<ChatFormat> format_;
  Token bos_;
  std::span<char> bytes_;  // Of the own prompt, or of a given format's texts.
  std::string_view own_prompt_;
  std::string_view bos_text_;
  std::string_view eos_text_;
  Date date_{};
  Date short_date_{};
};

}  // namespace shears
