#include "runtime/conversation/prefill.h"

#include <algorithm>

#include "runtime/base/stopwatch.h"

namespace shears {

Prefill::Prefill(Arena& arena, size_t chunk)
    : text_(arena.take<HeldText>(1).data()), tokens_(arena.take<Token>(chunk)) {}

void Prefill::build(Engine& engine, Sequence& sequence) {
  engine_ = &engine;
  sequence_ = &sequence;
  drop_waiting();
}

template <class Next>
Status Prefill::add_each(Stops stops, Next next) {
  while (const std::optional<Token> token = next()) {
    generated_ = false;
    const bool reads = waiting_ >= run_size();
    SHEARS_TRY(read_while_more_than_a_run(1));
    tokens_[waiting_++] = *token;
    if (reads && stops == Stops::heeded) SHEARS_TRY(check_may_read());
  }
  return {};
}

template <class Next>
Status Prefill::add_encoded(Stops stops, Next next) {
  Encoder& encoder = engine_->encoder();
  HeldText& engines_own = encoder.switch_to(*text_);
  const Status status = add_each(stops, [&] { return next(encoder); });
  encoder.switch_to(engines_own);
  if (!status.ok() && !stopped_early(status)) drop_waiting();
  return status;
}

Follows Prefill::follows() const {
  const Token last = waiting_ > 0 ? tokens_[waiting_ - 1] : sequence_->last_token();
  if (last == kNoToken) return Follows::nothing;
  const TokenTable& table = engine_->tokenizer().tokens();
  const bool whole = static_cast<size_t>(last) < table.size() && is_matched_whole(table.kind(last));
  return whole ? Follows::whole_token : Follows::text;
}

// To a caller's text, the BOS that was put before it is nothing.
Status Prefill::add(std::string_view& text, Controls controls) {
  if (held_bytes() == 0) {
    const bool after_bos = tokens() == 1 && follows() == Follows::whole_token;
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
  return add_each(Stops::heeded,
                  [&] { return next == tokens.end() ? std::nullopt : std::optional(*next++); });
}

void Prefill::add_generated(Token token) {
  tokens_[waiting_++] = token;
  generated_ = true;
}

Status Prefill::read_all() {
  SHEARS_TRY(end_text());
  SHEARS_TRY(read_while_more_than_a_run(0));
  return waiting_ == 0 ? Status() : read(waiting_, Logits::last);
}

Status Prefill::read_settled() {
  std::optional<size_t> unsettled;
  const Status status = add_encoded(Stops::heeded, [&](Encoder& encoder) {
    if (!unsettled) unsettled = encoder.unsettled_bytes();
    return cancelled || is_paused() ? std::nullopt : encoder.next_settled(*unsettled);
  });
  text_->plain_end = text_->begin;  // The encoder has looked at text that may change.
  if (!stopped_early(status)) SHEARS_TRY(status);
  while (waiting_ > 1) SHEARS_TRY(read(std::min(waiting_ - 1, run_size()), Logits::none));
  return {};
}

std::optional<Run> Prefill::last_run() const {
  const bool fits = waiting_ <= run_size() && waiting_ <= sequence_->cache().room();
  if (waiting_ == 0 || held_bytes() > 0 || !fits || cancelled) return std::nullopt;
  return Run{sequence_, tokens_.first(waiting_), Logits::last};
}

// A cache that never evicts is filled before it fails, so that its pins are whole.
size_t Prefill::run_size() const {
  const uint64_t room = sequence_->cache().room();
  return to_size(std::clamp<uint64_t>(room, 1, engine_->max_tokens(*sequence_)));
}

Status Prefill::read_while_more_than_a_run(size_t coming) {
  while (waiting_ + coming > run_size()) SHEARS_TRY(read(run_size(), Logits::none));
  return {};
}

Status Prefill::read(size_t count, Logits logits) {
  const Stopwatch watch;
  const Run run{sequence_, tokens_.first(count), logits};
  if (const Status status = engine_->forward({&run, 1}); !status.ok()) {
    waiting_ = 0;
    return status;
  }
  have_read(count, watch.seconds());
  return {};
}

void Prefill::have_read(size_t count, double seconds) {
  Work& work = generated_ ? decoding : prompt;
  work.tokens += count;
  work.seconds += seconds;
  waiting_ -= count;
  std::ranges::copy(tokens_.subspan(count, waiting_), tokens_.begin());
  if (generated_) return;
  ++chunks_in_call_;
  if (progress.callback != nullptr) progress.callback(progress.context);
}

Status Prefill::keep_only_first(size_t count) {
  SHEARS_TRY(add_encoded(Stops::ignored, [&](Encoder& encoder) {
    return tokens() < count ? encoder.flush() : std::nullopt;
  }));
  text_->clear();
  if (tokens() > count) waiting_ -= std::min(waiting_, to_size(tokens() - count));
  generated_ = false;
  return {};
}

void Prefill::drop_waiting() {
  text_->clear();
  waiting_ = 0;
}

void Prefill::copy_from(const Prefill& other) {
  *text_ = *other.text_;
  std::ranges::copy(other.tokens_, tokens_.begin());
  waiting_ = other.waiting_;
  generated_ = other.generated_;
}

void Prefill::save(StateWriter& out) const {
  out.put_list<Token>(tokens_.first(waiting_));
  text_->save(out);
}

void Prefill::load(StateReader& in) {
  const size_t count = load_tokens(in, tokens_.first(1), engine_->shape().vocabulary, "last token");
  text_->load(in);
  if (!in.applies()) return;
  waiting_ = count;
  generated_ = false;
}

Status Prefill::check_may_read() const {
  if (cancelled) return fail(Code::cancelled, "the conversation was cancelled");
  return is_paused() ? fail(Code::paused, "the call has read as much as one may") : Status();
}

}  // namespace shears
