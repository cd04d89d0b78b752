// A request: what one conversation is to read, and how it is to reply. Every command and every
// route of the server words its work as these.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tools/support/engine/api.h"
#include "tools/support/engine/turn_style.h"
#include "tools/support/files/document.h"
#include "tools/support/schema/schema.h"

namespace shears {

// How a reply is drawn, and when it ends.
struct Sampling {
  Sampling() { shears_sampler_defaults(&options, sizeof(options)); }

  // Neither allocates.
  shears_error validate() const;
  void apply_to(shears_conversation* conversation) const;

  shears_sampler_options options;  // Without the stops.
  std::vector<std::string> stops;
  uint64_t max_tokens = UINT64_MAX;
  uint64_t max_bytes = UINT64_MAX;  // The reply ends with the token that reaches them.
};

struct Message {
  // As a role: the text goes on from what the conversation last read, with no new turn.
  static constexpr int kContinued = 0;

  int role;  // That, or one for shears_begin_turn.
  std::string text{};
  Document* document = nullptr;  // What is left of it stands in place of `text`.
};

struct Request {
  enum class Goal : uint8_t {
    feed,          // The last message may go on, and its end waits unread.
    read_ahead,    // The same, but only its last few words wait.
    end_document,  // All of it is read, and no question steers any more.
    reply,
  };

  Goal goal = Goal::reply;
  std::vector<Message> messages{};
  unsigned text_flags = 0;
  // Whether documents are read as they come, so that little is left to read after an interruption.
  bool keeps_up = false;
  // Questions that steer what is kept, from the first message that is not the system's or the
  // assistant's. These and `question` are as lead_to_question() gives them.
  std::vector<std::string> steering{};

  // The rest is for a reply. These two follow the last message.
  std::string instruction{};
  std::string question{};
  bool is_chat = true;  // If not, the reply continues the text.
  Sampling sampling{};
  std::shared_ptr<const Schema> schema{};
};

// A question, with what leads to it from a document. Unless told so, a small model often takes the
// question for more of the document.
inline std::string lead_to_question(std::string_view question, bool raw) {
  return (raw ? "\n\n" : "\n\n" SHEARS_QUESTION_LEAD) + std::string(question);
}

inline std::string instruction_for(const Schema& schema) {
  return "\n\nAnswer in JSON that fits this schema: " + schema.shown;
}

}  // namespace shears
