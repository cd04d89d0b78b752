// All that a request has the model read, and how much of that a conversation may hold already.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/support/files/digest.h"

namespace shears {

// What is remembered of a chat that ended with a reply.
struct HeldChat {
  size_t turns;
  Digest messages;
  Digest question;
};

struct Transcript {
  static constexpr int kRawText = 0;

  struct Turn {
    int role;  // As for shears_begin_turn, or kRawText in the only turn.
    std::string text;
  };

  bool is_chat() const { return turns[0].role != kRawText; }
  // 1 if it starts with a system prompt, else 0.
  size_t system_turns() const;
  // Chats with the same may start from the same pins. Raw text has none.
  std::optional<Digest> pins() const;

  HeldChat held_with(std::string_view reply) const;
  // A new question must steer the whole chat, so that is read again.
  bool extends(const HeldChat& held) const;

  std::vector<Turn> turns;
  // These follow the text of the last turn.
  std::string instruction;
  std::string question;
};

}  // namespace shears
