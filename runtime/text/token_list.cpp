#include "runtime/text/token_list.h"

#include <algorithm>

namespace shears {

Status TokenList::add(std::string_view& text, Controls controls) {
  while (const std::optional<Token> token = encoder_.next(text, controls)) keep(*token);
  return {};
}

// Only a sink can fail, and this one does not.
TurnState TokenList::add_opening(const Chat& chat, const char* system, Controls controls) {
  if (chat.bos() != kNoToken) {
    keep(chat.bos());
    if (chat.format()->name != kRawFormat) encoder_.continue_after(Follows::whole_token);
  }
  TurnState state;
  Turns turns(chat, state, *this);
  std::string_view text = system == nullptr ? "" : system;
  static_cast<void>(system == nullptr ? turns.open_own_system() : turns.open(Speaker::system));
  static_cast<void>(turns.write(text, controls));
  static_cast<void>(turns.close());
  return state;
}

void TokenList::add_question(const Chat& chat, TurnState state, std::string_view text,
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

TurnState TokenList::add_aside(const Chat& chat, std::string_view text, Controls controls) {
  TurnState state;
  Turns turns(chat, state, *this);
  if (const ChatFormat* format = chat.format()) {
    // Such a system turn is half of the first user's, or has a heading that comes only once.
    const bool only_first =
        !format->later_system && (format->user_after_system || format->always_has_system);
    state.previous = Speaker::assistant;
    static_cast<void>(turns.open(only_first ? Speaker::user : Speaker::system));
  }
  static_cast<void>(turns.write(text, controls));
  static_cast<void>(turns.close());
  return state;
}

std::span<const Token> TokenList::finish() {
  while (const std::optional<Token> token = encoder_.flush()) keep(*token);
  if (count_ <= ring_.size() || ring_.empty()) return ring_.first(std::min(count_, ring_.size()));
  std::rotate(ring_.begin(), ring_.subspan(count_ % ring_.size()).begin(), ring_.end());
  return ring_;
}

void TokenList::keep(Token token) {
  if (!ring_.empty()) ring_[count_ % ring_.size()] = token;
  if (encoder_.part() == TextPart::message) {
    message_start_ = std::min(message_start_, count_);
    message_end_ = count_ + 1;
  }
  ++count_;
}

}  // namespace shears
