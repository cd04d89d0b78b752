#include "runtime/decode/conversation.h"

#include <algorithm>

namespace shears {

Conversation::Conversation(Arena& arena, const Shape& shape, const Budget& budget,
                           size_t question_tokens)
    : cache_(arena.charge_to(Category::kv), shape, budget),
      questions_(arena.charge_to(Category::text), shape, budget, question_tokens),
      state_start_(arena.used()),
      logits_(arena.charge_to(Category::sampling).take<float>(shape.vocabulary)),
      sampler_(arena),
      first_tokens_(arena.take<Token>(budget.pinnable())),
      reply_(arena.charge_to(Category::text)),
      state_(arena.since(state_start_)) {}

void Conversation::remember(std::span<const Token> tokens) {
  uint64_t position = cache_.position();
  for (const Token token : tokens) {
    sampler_.remember(token);
    if (position < first_tokens_.size()) first_tokens_[to_size(position++)] = token;
  }
}

void Conversation::restart_sampler() {
  sampler_.restart();
  for (const Token token : first_tokens_.first(to_size(cache_.position())))
    sampler_.remember(token);
}

void Conversation::copy_from(const Conversation& other) {
  if (&other == this) return;
  cache_.copy_from(other.cache_);
  questions_.copy_from(other.questions_);
  std::ranges::copy(other.state_, state_.begin());
  logits_position_ = other.logits_position_;
}

}  // namespace shears
