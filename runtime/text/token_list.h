// Encodes a text into a span, and counts its tokens whether they fit or not.
#pragma once

#include <algorithm>
#include <span>

#include "runtime/text/turns.h"

namespace shears {

// If there are more tokens than room, it keeps the last.
class TokenList final : public TextSink {
 public:
  // `encoder` holds nothing, and does so again after finish().
  TokenList(Encoder& encoder, Follows follows, std::span<Token> room = {})
      : encoder_(encoder), ring_(room) {
    encoder.continue_after(follows);
  }

  Status add(std::string_view& text, Controls controls) override;
  Status add_whole(std::string_view text, Controls controls) override {
    return add(text, controls);
  }
  // Adds the start of a chat: any BOS, and the turn of `system`, or if that is null of the model's
  // own system prompt. Gives where the chat then stands.
  TurnState add_opening(const Chat& chat, const char* system, Controls controls);
  // Adds what follows a document: `text`, and within a turn all up to the start of the reply.
  void add_question(const Chat& chat, TurnState state, std::string_view text, Controls controls);
  // Adds `text` as a turn of its own, or as it is if there is no chat format. Gives where the chat
  // then stands.
  TurnState add_aside(const Chat& chat, std::string_view text, Controls controls);

  // Ends the text, and gives the tokens that it kept.
  std::span<const Token> finish();
  size_t count() const { return count_; }
  // Whether the token with that index lies within a message, and not in the markup around one.
  bool is_in_message(size_t index) const { return index >= message_start_ && index < message_end_; }

 private:
  void keep(Token token);

  Encoder& encoder_;
  std::span<Token> ring_;
  size_t count_ = 0;
  size_t message_start_ = SIZE_MAX;
  size_t message_end_ = 0;
};

}  // namespace shears
