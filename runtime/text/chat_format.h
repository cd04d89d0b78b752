// Chat formats as a table of data. A file's Jinja template is recognised, and never run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/base/status.h"

namespace shears {

// The white space that a message loses.
enum class Trim : uint8_t { none, end, both };

// In all markup, {bos} and {eos} stand for those tokens, and {date} and {short_date} for today.
struct TurnMarkup {
  const char* open = "";
  const char* close = "";
  Trim trim = Trim::none;
  // Around a message that is given, and not around one that the model writes.
  const char* lead = "";
  const char* trail = "";
};

// Where a template has the system prompt of a chat that brings none: it is constant text.
struct PromptPlace {
  const char* after = nullptr;  // Null if there is none.
  const char* before = "";
  const char* starts_with = "";
  size_t skip = 0;  // How many such texts precede it.
};

struct ChatFormat {
  const char* name;
  TurnMarkup system;
  TurnMarkup user;
  TurnMarkup assistant;
  // For a model whose system prompt lies within the first user's turn: the rest of that turn.
  const TurnMarkup* user_after_system = nullptr;
  const char* reply = "";  // It follows assistant.open if the model is to write.
  bool needs_bos = false;
  bool always_has_system = false;
  PromptPlace own_prompt{};
  const ChatFormat* without_reasoning = nullptr;
};

struct ChatChoice {
  std::string_view name{};  // Empty means the format that the model's template writes.
  bool reasoning = true;
};

// Text without a chat's markup, whose system prompt is a paragraph of its own.
inline constexpr std::string_view kRawFormat = "raw";

// Those that can be asked for by name.
std::span<const ChatFormat* const> chat_formats();

// Null if no name is given and `jinja` writes none of them. An unknown name is an error.
Result<const ChatFormat*> choose_chat_format(std::string_view jinja, const ChatChoice& choice);

}  // namespace shears
