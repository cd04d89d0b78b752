#include "runtime/text/token_tail.h"

#include <algorithm>

namespace shears {

Status TokenTail::add(std::string_view& text, Controls controls) {
  while (const std::optional<Token> token = encoder_.next(text, controls)) keep(*token);
  return {};
}

// Only a sink can fail, and this one does not.
void TokenTail::add_question(const Chat& chat, TurnState state, std::string_view text,
                             Controls controls) {
  state.stage = TurnState::Stage::given;  // The document comes first.
  state.held_size = state.held_spaces = 0;
  Turns turns(chat, state, *this);
  static_cast<void>(turns.write(text, controls));
  if (state.speaker == Speaker::nobody) return;
  static_cast<void>(turns.close());
  static_cast<void>(turns.open(Speaker::assistant));
  static_cast<void>(turns.start_reply());
}

std::span<const Token> TokenTail::finish() {
  while (const std::optional<Token> token = encoder_.flush()) keep(*token);
  if (count_ > ring_.size()) std::rotate(ring_.begin(), &ring_[count_ % ring_.size()], ring_.end());
  return std::span(ring_).first(std::min(count_, ring_.size()));
}

}  // namespace shears
