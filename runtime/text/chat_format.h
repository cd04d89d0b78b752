// Chat formats as data: those that are built in, or one that a caller gives. The library runs no
// Jinja, so it chooses a built-in format by what a file's template looks like.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/base/status.h"

namespace shears {

// The white space that a message loses.
enum class Trim : uint8_t { none, end, both };

// In built-in markup, {bos} and {eos} stand for those tokens, and {date} and {short_date} for
// today.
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
  std::optional<TurnMarkup> user_after_system{};
  const char* reply = "";  // It follows assistant.open if the model is to write.
  bool needs_bos = false;
  bool always_has_system = false;
  PromptPlace own_prompt{};
  const ChatFormat* without_reasoning = nullptr;

  // The rest is as in shears_chat_format. Built-in formats use only later_system.
  bool is_given = false;
  std::optional<TurnMarkup> later_system{};
  const char* own_system = "";
  const char* direct_reply = nullptr;

  // What follows assistant.open if the model may not think. Null if it never does.
  const char* reply_without_reasoning() const {
    return without_reasoning != nullptr ? without_reasoning->reply : direct_reply;
  }
  // Calls `visit` with each `const char*&` of a given format that is not null.
  template <class Visit>
  void for_each_text(Visit visit) {
    for (TurnMarkup* turn :
         {&system, &user, &assistant, user_after_system ? &*user_after_system : nullptr,
          later_system ? &*later_system : nullptr}) {
      if (turn == nullptr) continue;
      for (const char** text : {&turn->open, &turn->lead, &turn->close}) visit(*text);
    }
    for (const char** text : {&name, &own_system, &reply, &direct_reply}) {
      if (*text != nullptr) visit(*text);
    }
  }
  // Of those texts, with their terminators.
  size_t text_bytes() const;
  Status check() const;
};

struct ChatChoice {
  std::string_view name{};  // Without this or `given`, the model's template chooses.
  bool reasoning = true;
  std::optional<ChatFormat> given{};
};

// Text without a chat's markup, whose system prompt is a paragraph of its own.
inline constexpr std::string_view kRawFormat = "raw";

// Those that can be asked for by name.
std::span<const ChatFormat* const> chat_formats();

// Null if there is none of that name.
const ChatFormat* find_chat_format(std::string_view name);

// Whether it is a published template that was found to write the format that it resembles.
bool is_checked_template(std::string_view jinja);

// Null if nothing was chosen and `jinja` resembles none of them. An unknown name is an error.
Result<const ChatFormat*> choose_chat_format(std::string_view jinja, const ChatChoice& choice);

}  // namespace shears
