// Generates replies, without allocating.
#pragma once

#include <cstdint>
#include <string_view>

#include "tools/support/engine/api_call.h"

namespace shears {

// Why a reply ended, as `run --json` names it. A reason is the address of one of these.
namespace reason {
inline constexpr char kEos[] = "eos";
inline constexpr char kStop[] = "stop";
inline constexpr char kLength[] = "length";
inline constexpr char kCacheFull[] = "cache_full";
inline constexpr char kEndOfPositions[] = "end_of_positions";
inline constexpr char kInterrupted[] = "interrupted";
inline constexpr char kOutputClosed[] = "output_closed";
}  // namespace reason

// One reply, a token at a time, so that several can take turns.
class Reply {
 public:
  Reply(shears_conversation* conversation, uint64_t max_tokens)
      : conversation_(conversation), max_tokens_(max_tokens) {}

  // Each gives the text that is now settled, which lasts until the conversation next changes.
  std::string_view step();
  std::string_view end(const char* why);

  // Whether the next step needs a pass of the model.
  bool wants_token() const { return reason_ == nullptr && tokens_ < max_tokens_; }
  // Null while it goes on.
  const char* reason() const { return reason_; }
  uint64_t tokens() const { return tokens_; }

 private:
  shears_conversation* conversation_;
  uint64_t max_tokens_;
  uint64_t tokens_ = 0;
  const char* reason_ = nullptr;
};

// `write(text)` takes each piece, and returns whether anyone still reads them.
template <class Write>
Reply generate_reply(shears_conversation* conversation, uint64_t max_tokens, Write write) {
  Reply reply(conversation, max_tokens);
  while (reply.reason() == nullptr) {
    const bool wanted = write(reply.step());
    if (reply.reason() != nullptr || (wanted && !interrupted())) continue;
    write(reply.end(interrupted() ? reason::kInterrupted : reason::kOutputClosed));
  }
  return reply;
}

}  // namespace shears
