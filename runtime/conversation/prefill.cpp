#include "runtime/conversation/prefill.h"

#include <algorithm>

#include "runtime/base/stopwatch.h"

namespace shears {

Prefill::Prefill(Arena& arena, size_t chunk, const History& history)
    : text_(arena.take<HeldText>(1).data()), tokens_(arena.take<Token>(chunk)), history_(history) {}

void Prefill::build(Engine& engine, Sequence& sequence, Sequence* checkpoint) {
  engine_ = &engine;
  sequence_ = &sequence;
  checkpoint_ = CacheCheckpoint(checkpoint);
  drop_waiting();
}

// A checkpoint stands before the user's last turn, since that is what is most often taken back.
void Prefill::begin_turn(Speaker speaker) {
  mark_ = {.speaker = speaker, .starts_turn = true};
  if (speaker != Speaker::user) return;
  checkpoint_.plan_at(tokens());
  if (!is_repeating()) checkpoint_.take_if_due(*sequence_);
}

HistoryEntry Prefill::take_mark(Token token, TextPart part) {
  mark_.part = part;
  const HistoryEntry entry(token, mark_);
  mark_.starts_turn = false;
  return entry;
}

void Prefill::push(HistoryEntry entry) {
  if (waiting_ < tokens_.size()) tokens_[waiting_] = entry.token();
  ++waiting_;
  history_.push(entry);
  recalled_ += entry.part() == TextPart::recalled ? 1 : 0;
}

template <class Next, class Part>
Status Prefill::add_each(Stops stops, Next next, Part part) {
  while (const std::optional<Token> token = next()) {
    const HistoryEntry entry = take_mark(*token, part());
    if (repeated_ && history_.holds(*repeated_) && history_[*repeated_] == entry) {
      ++*repeated_;
      recalled_ += entry.part() == TextPart::recalled ? 1 : 0;
      continue;
    }
    SHEARS_TRY(end_repeating());
    generated_ = false;
    const bool reads = waiting_ >= run_size();
    if (!has_backlog()) {
      SHEARS_TRY(read_while_more_than_a_run(1));
    } else if (waiting_ == history_.capacity()) {
      SHEARS_TRY(read(run_size(), Logits::none));
    }
    push(entry);
    if (stops == Stops::ignored) continue;
    SHEARS_TRY(read_backlog());
    if (reads) SHEARS_TRY(check_may_read());
  }
  return {};
}

template <class Next>
Status Prefill::add_encoded(Stops stops, Next next) {
  Encoder& encoder = engine_->encoder();
  HeldText& engines_own = encoder.switch_to(*text_);
  const Status status = add_each(
      stops, [&] { return next(encoder); }, [&] { return encoder.part(); });
  encoder.switch_to(engines_own);
  if (!status.ok() && !stopped_early(status)) drop_waiting();
  return status;
}

Follows Prefill::follows() const {
  if (tokens() == 0) return Follows::nothing;
  const Token last = is_repeating() || has_backlog() ? history_[tokens() - 1].token()
                     : waiting_ > 0                  ? tokens_[waiting_ - 1]
                                                     : sequence_->last_token();
  return follows_token(last, engine_->tokenizer().tokens());
}

// To a caller's text, the BOS that was put before it is nothing.
Status Prefill::add(std::string_view& text, Controls controls) {
  if (held_bytes() == 0) {
    const bool after_bos =
        tokens() == 1 && follows() != Follows::text && controls != Controls::markup;
    text_->follows = after_bos ? Follows::nothing : follows();
  }
  return add_encoded(Stops::heeded, [&](Encoder& encoder) { return encoder.next(text, controls); });
}

Status Prefill::add_whole(std::string_view text, Controls controls) {
  if (held_bytes() == 0) text_->follows = follows();
  return add_encoded(Stops::ignored,
                     [&](Encoder& encoder) { return encoder.next(text, controls); });
}

Status Prefill::catch_up() {
  std::string_view nothing;
  return add(nothing, Controls::as_text);
}

Status Prefill::end_text() {
  return add_encoded(Stops::heeded, [](Encoder& encoder) { return encoder.flush(); });
}

Status Prefill::add(std::span<const Token> tokens) {
  SHEARS_TRY(end_text());
  auto next = tokens.begin();
  return add_each(
      Stops::heeded, [&] { return next == tokens.end() ? std::nullopt : std::optional(*next++); },
      [] { return TextPart::message; });
}

void Prefill::add_generated(Token token) {
  push(take_mark(token, TextPart::message));
  generated_ = true;
}

void Prefill::note_pins_again(std::span<const Token> tokens, History::Range before) {
  if (tokens.empty()) return;
  const uint64_t end = history_.end();
  history_.keep_late_pins_of(before);
  mark_ = {};
  if (history_.end() == end + tokens.size()) return;
  history_.cut_at(end);
  note_pin(tokens, Speaker::system, [](size_t) { return false; });
}

Status Prefill::read_all() {
  SHEARS_TRY(end_text());
  return read_tokens();
}

Status Prefill::read_tokens() {
  SHEARS_TRY(end_repeating(/*to_predict=*/held_bytes() == 0));
  SHEARS_TRY(read_backlog());
  SHEARS_TRY(read_while_more_than_a_run(0));
  return waiting_ == 0 ? Status() : read(waiting_, Logits::deferred);
}

Status Prefill::read_settled() {
  std::optional<size_t> unsettled;
  const Status status = add_encoded(Stops::heeded, [&](Encoder& encoder) {
    if (!unsettled) unsettled = encoder.unsettled_bytes();
    return cancelled || is_paused() ? std::nullopt : encoder.next_settled(*unsettled);
  });
  text_->plain_end = text_->begin;  // The encoder has looked at text that may change.
  if (!stopped_early(status)) SHEARS_TRY(status);
  SHEARS_TRY(end_repeating(/*to_predict=*/true));
  while (waiting_ > 1) SHEARS_TRY(read(std::min(waiting_ - 1, run_size()), Logits::none));
  return {};
}

std::optional<Run> Prefill::last_run() const {
  const bool fits = waiting_ <= run_size() && waiting_ <= sequence_->cache().room();
  if (waiting_ == 0 || held_bytes() > 0 || !fits || cancelled) return std::nullopt;
  return Run{sequence_, tokens_.first(waiting_), Logits::deferred};
}

// A cache that never evicts is filled before it fails, so that its pins are whole.
size_t Prefill::run_size() const {
  const uint64_t room = sequence_->cache().room();
  const uint64_t max =
      std::min<uint64_t>(engine_->max_tokens(*sequence_), checkpoint_.tokens_until_due(position()));
  return to_size(std::clamp<uint64_t>(room, 1, max));
}

Status Prefill::read_backlog() {
  while (has_backlog()) {
    SHEARS_TRY(read(run_size(), Logits::none));
    SHEARS_TRY(check_may_read());
  }
  return {};
}

// Those before `first` are in place.
void Prefill::fetch_waiting(size_t first) {
  const uint64_t start = position();
  history_.for_each(
      start + first, start + std::min(waiting_, tokens_.size()),
      [&](HistoryEntry entry, uint64_t at) { tokens_[to_size(at - start)] = entry.token(); });
}

Status Prefill::read_while_more_than_a_run(size_t coming) {
  while (waiting_ + coming > run_size()) SHEARS_TRY(read(run_size(), Logits::none));
  return {};
}

Status Prefill::read(size_t count, Logits logits) {
  if (pins_before_overflow > 0 && tokens() > pins_before_overflow) {
    // If it is too late for that, closing the turn says so.
    static_cast<void>(sequence_->cache().pin(pins_before_overflow));
  }
  const Stopwatch watch;
  const Run run{sequence_, tokens_.first(count), logits};
  const Status status = engine_->forward({&run, 1});
  return end_pass(status, count, watch.seconds());
}

Status Prefill::read_generated(std::span<const Token> tokens) {
  if (tokens.size() == 1) return read(1, Logits::deferred);
  const Stopwatch watch;
  const Status status = engine_->speculate(*sequence_, tokens);
  return end_pass(status, 1, watch.seconds());
}

Status Prefill::end_pass(const Status& status, size_t count, double seconds) {
  if (status.ok()) {
    have_read(count, seconds);
  } else {
    waiting_ = 0;
    cut_history();
  }
  return status;
}

void Prefill::have_read(size_t count, double seconds) {
  Work& work = latest_work();
  const size_t fresh = count - history_.count(TextPart::recalled, position() - count, position());
  work.tokens += fresh;
  work.seconds += seconds * static_cast<double>(fresh) / static_cast<double>(count);
  const size_t at_hand = std::min(waiting_, tokens_.size()) - count;
  waiting_ -= count;
  std::ranges::copy(tokens_.subspan(count, at_hand), tokens_.begin());
  fetch_waiting(at_hand);
  checkpoint_.take_if_due(*sequence_);
  if (generated_) return;
  ++chunks_in_call_;
  if (progress.callback != nullptr) progress.callback(progress.context);
}

// The sequence is about to forget its own tokens beyond those.
Status Prefill::keep_only_first(size_t count) {
  SHEARS_TRY(add_encoded(Stops::ignored, [&](Encoder& encoder) {
    return tokens() < count ? encoder.flush() : std::nullopt;
  }));
  text_->clear();
  if (tokens() > count) waiting_ -= std::min(waiting_, to_size(tokens() - count));
  generated_ = false;
  repeated_.reset();
  history_.cut_at(std::min<uint64_t>(tokens(), count));
  recalled_ = history_.count(TextPart::recalled, 0, count);
  mark_ = history_.holds(history_.end() - 1)
              ? HistoryEntry::Mark{history_[history_.end() - 1].speaker()}
              : HistoryEntry::Mark{};
  checkpoint_.forget_after(0);
  return {};
}

void Prefill::drop_waiting() {
  text_->clear();
  waiting_ = 0;
  cut_history();
}

void Prefill::cut_history() {
  recalled_ -=
      std::min<uint64_t>(recalled_, history_.count(TextPart::recalled, tokens(), history_.end()));
  history_.cut_at(tokens());
  checkpoint_.forget_after(tokens());
}

size_t Prefill::pinned_tokens() const {
  const Cache& cache = sequence_->cache();
  if (is_repeating()) return repeats_pins_ ? cache.asked_pins() : 0;
  return cache.asked_pins() + cache.late_pins();
}

void Prefill::copy_from(const Prefill& other) {
  *text_ = *other.text_;
  std::ranges::copy(other.tokens_, tokens_.begin());
  waiting_ = other.waiting_;
  generated_ = other.generated_;
  history_.copy_from(other.history_);
  mark_ = other.mark_;
  recalled_ = other.recalled_;
  repeated_ = other.repeated_;
  repeats_pins_ = other.repeats_pins_;
  checkpoint_.copy_from(other.checkpoint_);
}

void Prefill::save(StateWriter& out) const {
  out.put_list<Token>(tokens_.first(waiting_));
  text_->save(out);
}

size_t Prefill::load(StateReader& in) {
  const size_t count = load_tokens(in, tokens_.first(1), engine_->shape().vocabulary, "last token");
  text_->load(in);
  if (!in.applies()) return count;
  waiting_ = count;
  generated_ = false;
  repeated_.reset();
  checkpoint_.forget_after(0);
  return count;
}

void Prefill::save_history(StateWriter& out) const {
  if (history_.capacity() == 0) return;
  out.put_section("hist", [&] {
    out.put<uint64_t>(history_.end());
    out.put<uint64_t>(recalled_);
    out.put<uint8_t>(mark_.starts_turn ? 1 : 0);
    history_.save(out);
  });
}

uint64_t Prefill::load_history(StateReader& in, uint64_t tokens_in_state, Speaker speaker) {
  if (in.applies()) {
    history_.cut_at(0);
    history_.cut_at(tokens());
    recalled_ = 0;
    mark_ = {speaker};
  }
  if (!in.begin_section_if("hist")) return 0;
  const auto end = in.get<uint64_t>();
  const auto recalled = in.get_up_to<uint64_t>(end, "history");
  const bool starts_turn = in.get_up_to<uint8_t>(1, "history") != 0;
  in.require(end == tokens_in_state, "history");
  const uint64_t lost = history_.load(in, end, engine_->shape().vocabulary);
  if (in.applies()) {
    recalled_ = recalled;
    mark_.starts_turn = starts_turn;
  }
  return lost;
}

Status Prefill::check_may_read() const {
  if (cancelled) return fail(Code::cancelled, "the conversation was cancelled");
  return is_paused() ? fail(Code::paused,
                            "the call paused at the limit that shears_set_read_limit set; call it "
                            "again to continue")
                     : Status();
}

}  // namespace shears
