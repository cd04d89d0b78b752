#include "runtime/api/reader.h"

#include <algorithm>

#include "runtime/base/stopwatch.h"

namespace shears {

Reader::Reader(Arena& arena, size_t chunk)
    : text_(arena.take<HeldText>(1).data()), tokens_(arena.take<Token>(chunk)) {}

void Reader::build(Engine& engine, Conversation& conversation) {
  engine_ = &engine;
  conversation_ = &conversation;
  drop_waiting();
}

template <class Next>
Status Reader::add_encoded(Next next) {
  Encoder& encoder = engine_->encoder();
  HeldText& engines_own = encoder.switch_to(*text_);
  Status status;
  while (status.ok()) {
    const std::optional<Token> token = next(encoder);
    if (!token) break;
    status = add(*token);
  }
  encoder.switch_to(engines_own);
  return status;
}

Status Reader::add(std::string_view text, Controls controls) {
  return add_encoded([&](Encoder& encoder) { return encoder.next(text, controls); });
}

Status Reader::end_text() {
  return add_encoded([](Encoder& encoder) { return encoder.flush(); });
}

Status Reader::add(std::span<const Token> tokens) {
  SHEARS_TRY(end_text());
  for (const Token token : tokens) SHEARS_TRY(add(token));
  return {};
}

Status Reader::add(Token token) {
  generated_ = false;
  SHEARS_TRY(read_while_more_than_a_run(1));
  tokens_[waiting_++] = token;
  return {};
}

void Reader::add_generated(Token token) {
  tokens_[waiting_++] = token;
  generated_ = true;
}

Status Reader::read_all() {
  SHEARS_TRY(end_text());
  SHEARS_TRY(read_while_more_than_a_run(0));
  return waiting_ == 0 ? Status() : read(waiting_, Logits::last);
}

Status Reader::read_while_more_than_a_run(size_t coming) {
  while (waiting_ + coming > engine_->most_tokens(*conversation_)) {
    SHEARS_TRY(read(engine_->most_tokens(*conversation_), Logits::none));
    if (const Status status = check_not_cancelled(); !status.ok()) {
      drop_waiting();
      return status;
    }
  }
  return {};
}

Status Reader::read(size_t count, Logits logits) {
  const Stopwatch watch;
  const Run run{conversation_, tokens_.first(count), logits};
  if (const Status status = engine_->forward({&run, 1}); !status.ok()) {
    drop_waiting();
    return status;
  }
  Work& work = generated_ ? decoding : prompt;
  work.tokens += count;
  work.seconds += watch.seconds();
  waiting_ -= count;
  std::ranges::copy(tokens_.subspan(count, waiting_), tokens_.begin());
  if (!generated_ && progress.callback != nullptr) progress.callback(progress.context);
  return {};
}

void Reader::drop_waiting() {
  text_->clear();
  waiting_ = 0;
}

void Reader::copy_from(const Reader& other) {
  *text_ = *other.text_;
  std::ranges::copy(other.tokens_, tokens_.begin());
  waiting_ = other.waiting_;
  generated_ = other.generated_;
}

Status Reader::check_not_cancelled() const {
  return cancelled ? fail(Code::cancelled, "the conversation was cancelled") : Status();
}

}  // namespace shears
