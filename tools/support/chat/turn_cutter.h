// Cuts a written chat into turns, so that the library can pin its system prompt, recall for a
// user's message and go back to a turn.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tools/support/chat/script.h"
#include "tools/support/template/format_writer.h"

namespace shears {

enum class ChatRole : uint8_t { system, user, assistant, tool };

// What a piece of a request is, as the origin of its text.
struct ChatPart {
  enum Kind : uint8_t {
    content,
    question,  // It follows the document.
    added,     // A schema or a tool's definition, which recall passes over.
    kinds
  };
  static constexpr uint32_t kNoMessage = UINT32_MAX;

  static ChatPart of(jinja::Origin origin) {
    return {(origin - 1) / kinds - 1, static_cast<Kind>((origin - 1) % kinds)};
  }
  jinja::Origin origin() const { return (message + 1) * kinds + kind + 1; }

  uint32_t message;
  Kind kind = content;
};

struct WrittenChat {
  std::string_view text;
  std::span<const jinja::Span> spans;
  std::span<const ChatRole> roles;  // Of the messages that the origins count.
  size_t start = 0;                 // After any BOS that the library adds itself.
  bool opens_reply = true;
  bool steers = false;
  unsigned text_flags = 0;
};

// The markup of `format` shows where turns start. The script has the whole text in any case.
Script cut_into_turns(const WrittenChat& chat, const FormatWriter& format);

}  // namespace shears
