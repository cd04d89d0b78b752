// The ways back. Eviction cannot be undone, so a sequence goes back to the nearest point that it
// still has as it was, and reads the history again from there. That point is its checkpoint, or its
// first tokens while nothing has touched them.
#include <cinttypes>

#include "runtime/conversation/conversation.h"

namespace shears {

// ---- The tokens

Status Prefill::go_back(uint64_t position, bool to_predict) {
  SHEARS_TRY(go_back(position, to_predict, /*keeps_pins=*/true));
  text_->clear();
  mark_ = {history_.holds(position - 1) ? history_[position - 1].speaker() : Speaker::nobody};
  return {};
}

Status Prefill::go_back(uint64_t position, bool to_predict, bool keeps_pins) {
  Cache& cache = sequence_->cache();
  const bool has_prediction = position == cache.position() && sequence_->has_prediction();
  const uint64_t max = position - (to_predict && position > 0 && !has_prediction ? 1 : 0);
  const size_t pins = keeps_pins ? cache.asked_pins() : 0;
  const bool stays = cache.position() <= max && pins == cache.asked_pins() && cache.is_finite();
  const uint64_t untouched =
      std::min(position - (position > 0 ? 1 : 0),
               sequence_->untouched_tokens(std::max(pins, pins_before_overflow)));
  const uint64_t checkpoint = checkpoint_.position_for(max, pins);
  const uint64_t base = stays ? cache.position() : std::max(untouched, checkpoint);
  if (base < position && base < history_.start()) {
    return fail(Code::beyond_history,
                "going back to token %" PRIu64 " needs the history from token %" PRIu64
                ", and it starts at %" PRIu64,
                position, base, history_.start());
  }

  if (stays) {
    sequence_->questions().clear();
    static_cast<void>(sequence_->sampler().set_options(sequence_->sampler().options()));
  } else if (checkpoint > untouched) {
    sequence_->restore(checkpoint_.sequence());
  } else {
    sequence_->truncate(untouched);
    if (!keeps_pins) cache.unpin();
  }
  if (!is_repeating()) recalled_ -= history_.count(TextPart::recalled, position, history_.end());
  repeated_.reset();
  generated_ = false;
  history_.cut_at(position);
  checkpoint_.forget_after(position);
  const bool opens_turn =
      mark_.speaker == Speaker::user && checkpoint_.tokens_until_due(0) == position;
  if (!opens_turn) checkpoint_.plan_at(history_.last_turn(Speaker::user, position).value_or(0));
  checkpoint_.take_if_due(*sequence_);
  waiting_ = to_size(position - base);
  fetch_waiting(0);
  return read_late_pins(position);
}

// They are not read as other tokens are, so all that waits before them is read now.
Status Prefill::read_late_pins(uint64_t end) {
  for (uint64_t at = position(); at < end; ++at) {
    if (!history_[at].is_late_pin()) continue;
    while (position() < at) {
      SHEARS_TRY(read(to_size(std::min<uint64_t>(run_size(), at - position())), Logits::none));
    }
    const std::span<Token> room = Engine::room_to_pin(*sequence_);
    size_t count = 0;
    for (; at + count < end && count < room.size(); ++count) {
      const HistoryEntry entry = history_[at + count];
      if (!entry.is_late_pin() || (count > 0 && entry.starts_turn())) break;
      room[count] = entry.token();
    }
    // Only a forged state has pins that do not fit. They are then read as any other text.
    if (count == 0 || !engine_->read_and_pin(*sequence_, count).ok()) continue;
    waiting_ -= count;
    fetch_waiting(0);
    checkpoint_.take_if_due(*sequence_);
    at += count - 1;
  }
  return {};
}

// ---- Repeating

void Prefill::repeat() {
  text_->clear();
  waiting_ = 0;
  generated_ = false;
  mark_ = {};
  recalled_ = 0;
  repeated_ = 0;
  repeats_pins_ = false;
}

Status Prefill::end_repeating(bool to_predict) {
  return is_repeating() ? go_back(*repeated_, to_predict, repeats_pins_) : Status();
}

Status Prefill::end_repeating_unless_pinned(size_t count, bool near) {
  const Cache& cache = sequence_->cache();
  if (!is_repeating() || count == 0) return {};
  if (count != cache.asked_pins() || near != cache.pins_are_near()) return end_repeating();
  repeats_pins_ = true;
  return {};
}

// All before is the same as it was then, so a search would find the same.
bool Prefill::repeats_recall() {
  if (!is_repeating()) return false;
  uint64_t end = *repeated_;
  while (history_.holds(end) && history_[end].part() == TextPart::recalled) ++end;
  uint64_t next = end;
  while (history_.holds(next) && history_[next].part() == TextPart::markup &&
         !history_[next].starts_turn()) {
    ++next;
  }
  if (!history_.holds(next) || !history_[next].starts_turn() ||
      history_[next].speaker() != Speaker::assistant) {
    return false;
  }
  recalled_ += end - *repeated_;
  repeated_ = end;
  return true;
}

// ---- The turns

std::optional<uint64_t> Conversation::find_turn(Speaker speaker, uint64_t before) const {
  if (prefill_.tokens() < before && prefill_.opening_turn() == speaker) return prefill_.tokens();
  return prefill_.history().last_turn(speaker, std::min(before, prefill_.tokens()));
}

// Where the chat stood when it had that many tokens.
Result<TurnState> Conversation::turns_at(uint64_t position) const {
  const History& history = prefill_.history();
  const auto speaker_before = [&](uint64_t at) {
    return at == 0                 ? Speaker::nobody
           : history.holds(at - 1) ? history[at - 1].speaker()
                                   : Speaker::assistant;
  };
  const bool starts_turn = position < prefill_.tokens() ? history[position].starts_turn()
                                                        : prefill_.opening_turn().has_value();
  if (position == 0 || starts_turn) return TurnState{.previous = speaker_before(position)};
  if (!history.holds(position - 1) || history[position - 1].is_late_pin() ||
      history[position - 1].part() != TextPart::message) {
    return fail(Code::bad_argument,
                "cannot go back to token %" PRIu64
                ": it must start a turn, or follow a token of a message",
                position);
  }
  const Speaker speaker = speaker_before(position);
  if (speaker == Speaker::nobody || engine_->chat().format() == nullptr) return TurnState{};
  const uint64_t start = history.last_turn(speaker, position).value_or(history.start());
  return TurnState{speaker, speaker_before(start), TurnState::Stage::given};
}

Status Conversation::rewind(uint64_t position) {
  const History& history = prefill_.history();
  if (position > prefill_.tokens()) {
    return fail(Code::bad_argument,
                "the position is %" PRIu64 "; the conversation has %" PRIu64 " tokens", position,
                prefill_.tokens());
  }
  if (history.capacity() == 0) return fail(Code::beyond_history, "the engine keeps no history");
  if (position < history.start()) {
    return fail(Code::beyond_history,
                "token %" PRIu64 " is no longer in the history, which starts at %" PRIu64, position,
                history.start());
  }
  SHEARS_LET(turns, turns_at(position));
  SHEARS_TRY(prefill_.end_repeating());
  const bool is_between_turns =
      turns.speaker == Speaker::nobody && turns.previous != Speaker::nobody;
  const size_t late_pins = cache().late_pins();
  SHEARS_TRY(prefill_.go_back(position, /*to_predict=*/!is_between_turns));
  state_.turns = turns;
  state_.replying = false;
  if (turns.speaker != Speaker::system) state_.pin_turn = PinTurn::no;
  if (position < cache().asked_pins()) state_.turns_after_pins = {};
  if (late_pins > 0 && cache().late_pins() == 0 && history.holds(cache().asked_pins() - 1)) {
    state_.turns_after_pins = {.previous = history[cache().asked_pins() - 1].speaker()};
  }
  return {};
}

Status Conversation::clear_for_reuse() {
  if (prefill_.history().capacity() == 0 || prefill_.history().start() > 0) return clear();
  prefill_.repeat();
  state_ = {};
  return {};
}

}  // namespace shears
