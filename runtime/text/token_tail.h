// Encodes a text to learn how many tokens it has, and keeps the last few.
#pragma once

#include <array>
#include <span>

#include "runtime/base/limits.h"
#include "runtime/text/turns.h"

namespace shears {

class TokenTail final : public TextSink {
 public:
  // `encoder` holds nothing, and does so again after finish().
  TokenTail(Encoder& encoder, Follows follows) : encoder_(encoder) {
    encoder.continue_after(follows);
  }

  Status add(std::string_view& text, Controls controls) override;
  Status add_whole(std::string_view text, Controls controls) override {
    return add(text, controls);
  }
  // Adds what follows a document: `text`, and within a turn all up to the start of the reply.
  void add_question(const Chat& chat, TurnState state, std::string_view text, Controls controls);

  // Ends the text, and gives up to limits::kQuestionTokens. Of a long question, the end is what
  // asks.
  std::span<const Token> finish();
  size_t count() const { return count_; }

 private:
  void keep(Token token) { ring_[count_++ % ring_.size()] = token; }

  Encoder& encoder_;
  std::array<Token, limits::kQuestionTokens> ring_{};
  size_t count_ = 0;
};

}  // namespace shears
