#include "runtime/decode/sequence.h"

#include <algorithm>
#include <cmath>

namespace shears {

Sequence::Sequence(Arena& arena, const Shape& shape, const Budget& budget, size_t question_tokens)
    : cache_(arena.charge_to(Category::kv), shape, budget),
      questions_(arena.charge_to(Category::text), shape, budget, question_tokens),
      state_start_(arena.used()),
      logits_(arena.charge_to(Category::sampling).take<float>(shape.vocabulary)),
      sampler_(arena),
      first_tokens_(arena.take<Token>(budget.pinnable())),
      late_tokens_(arena.take<Token>(budget.pinnable())),
      state_(arena.since(state_start_)) {}

void Sequence::remember(std::span<const Token> tokens) {
  uint64_t position = cache_.position();
  for (const Token token : tokens) {
    sampler_.remember(token);
    if (position < first_tokens_.size()) first_tokens_[to_size(position++)] = token;
  }
}

void Sequence::restart_sampler() {
  sampler_.restart();
  for (const Token token : first_tokens_.first(to_size(cache_.position())))
    sampler_.remember(token);
}

void Sequence::copy_from(const Sequence& other) {
  if (&other == this) return;
  cache_.copy_from(other.cache_);
  questions_.copy_from(other.questions_);
  copy_spans(other.state_, state_);
  logits_position_ = other.logits_position_;
}

void Sequence::save(StateWriter& out) const {
  cache_.save(out);
  out.put_list<Token>(first_tokens_.first(known_first_tokens(cache_.position())));
  out.put_list<Token>(late_tokens_.first(cache_.late_pins()));
  questions_.save(out);
  sampler_.save(out);
  out.put_list<float>(logits());
}

void Sequence::load(StateReader& in, size_t vocabulary) {
  const auto [position, late_pins] = cache_.load(in, questions_.has_room());
  in.require(load_tokens(in, first_tokens_, vocabulary, "pins") == known_first_tokens(position),
             "pins");
  in.require(load_tokens(in, late_tokens_, vocabulary, "pins") == late_pins, "pins");
  questions_.load(in);
  sampler_.load(in, position, vocabulary);
  const size_t logits = in.load_list(logits_, "logits", [](float x) { return std::isfinite(x); });
  in.require(logits == 0 || logits == logits_.size(), "logits");
  if (in.applies()) logits_position_ = logits == 0 ? kNoLogits : position;
}

}  // namespace shears
