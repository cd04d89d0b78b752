// A request: what one conversation is to read, and how it is to reply. Every command and every
// route of the server words its work as these.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/support/chat/script.h"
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
  std::vector<shears_logit_bias> biases;
  // If it is set, the sink gets each token's probability, and those of that many of the likeliest.
  std::optional<size_t> top_logprobs;
  size_t vocabulary = 0;  // The model's, which those need.
};

// The natural logarithm of the model's own probability, before any sampling option.
struct Logprob {
  shears_token token;
  float value;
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
  // If it is set, it is the whole prompt, in place of the messages, `instruction` and `question`.
  const Script* script = nullptr;
  // They follow the script, and the sink gets their probabilities as it gets a reply's.
  std::span<const shears_token> scored_tokens{};

  // The rest is for a reply. These two follow the last message.
  std::string instruction{};
  std::string question{};
  Sampling sampling{};
  std::shared_ptr<const Schema> schema{};
  std::span<const shears_token> spelled_tokens{};
};

// A question, with what leads to it from a document. Unless told so, a small model often takes the
// question for more of the document.
inline std::string lead_to_question(std::string_view question, bool raw) {
  return (raw ? "\n\n" : "\n\n" SHEARS_QUESTION_LEAD) + std::string(question);
}

inline std::string instruction_for(const std::string& schema) {
  return "\n\nAnswer in JSON that fits this schema: " + schema;
}

}  // namespace shears
