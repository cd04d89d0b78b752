#include "runtime/cache/cache.h"

#include <algorithm>

namespace shears {

Cache::Cache(Arena& arena, const Shape& shape, const Budget& budget)
    : kv_heads_(shape.kv_heads),
      policy_(&budget.policy()),
      lossless_(budget.lossless_tokens()),
      pinnable_(budget.pinnable()) {
  heads_ = arena.take_each<Head>(shape.layers * kv_heads_, [&](size_t i) {
    return Head(arena, budget.layout(i / kv_heads_, i % kv_heads_));
  });
}

uint64_t Cache::evicted() const {
  uint64_t live = 0;
  for (const Head& head : heads_) live += head.live_slots();
  return position_ - live / heads_.size();
}

Status Cache::pin(size_t tokens) {
  if (tokens > pinnable_) {
    return fail(Code::cannot_pin, "%zu pinned tokens leave no room: %zu slots can pin %zu", tokens,
                lossless_, pinnable_);
  }
  if (tokens > pinned_ && position_ > lossless_) {
    return fail(Code::cannot_pin, "the first %zu tokens cannot be pinned once eviction has begun",
                tokens);
  }
  asked_pins_ = std::max(asked_pins_, tokens);
  pinned_ = std::max(pinned_, tokens);
  return {};
}

void Cache::clear() {
  for (Head& head : heads_) head.clear();
  position_ = 0;
  asked_pins_ = 0;
  pinned_ = policy_->pinned;
}

void Cache::reset_to_pinned() {
  position_ = std::min<uint64_t>(position_, asked_pins_);
  for (Head& head : heads_) {
    for (auto slot = static_cast<size_t>(position_); slot < head.slots(); ++slot) {
      if (head.is_live(slot)) head.release(slot);
    }
  }
}

void Cache::copy_from(const Cache& other) {
  if (&other == this) return;
  for (size_t i = 0; i < heads_.size(); ++i) heads_[i].copy_from(other.heads_[i]);
  position_ = other.position_;
  asked_pins_ = other.asked_pins_;
  pinned_ = other.pinned_;
}

}  // namespace shears
