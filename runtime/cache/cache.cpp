#include "runtime/cache/cache.h"

#include <algorithm>
#include <cinttypes>

#include "runtime/cache/slot_record.h"

namespace shears {

Cache::Cache(Arena& arena, const Shape& shape, const Budget& budget)
    : kv_heads_(shape.kv_heads),
      policy_(&budget.policy()),
      lossless_(budget.lossless_tokens()),
      pinnable_(budget.pinnable()),
      reach_(key_reach_of(shape)),
      max_positions_(shape.max_positions()),
      has_windows_(shape.windowed.any()),
      holds_all_windows_(budget.holds_all_windows()) {
  heads_ = arena.take_each<Head>(shape.layers * kv_heads_, [&](size_t i) {
    return Head(arena, budget.layout(i / kv_heads_, i % kv_heads_));
  });
}

uint64_t Cache::evicted() const {
  uint64_t live = 0;
  size_t heads = 0;
  for (const Head& head : heads_) {
    if (head.holds_its_window()) continue;
    live += head.live_slots();
    ++heads;
  }
  if (heads == 0) return position_ - std::min<uint64_t>(position_, heads_[0].window());
  return position_ - live / heads;
}

uint64_t Cache::last_position() const {
  const bool fills = !policy_->evicts() && !holds_all_windows_;
  return std::min<uint64_t>(max_positions_, fills ? lossless_ : UINT64_MAX);
}

uint64_t Cache::room() const {
  return last_position() == UINT64_MAX ? UINT64_MAX : last_position() - position_;
}

Status Cache::check_room(size_t tokens) const {
  if (tokens <= room()) return {};
  if (position_ + room() == max_positions_) {
    return fail(Code::end_of_positions,
                "this model has learned only %" PRIu64 " positions, and no budget takes it further",
                max_positions_);
  }
  return fail(Code::cache_full, "the cache holds %zu tokens, and its policy never evicts",
              lossless_);
}

Status Cache::check_room_to_pin(size_t tokens) const {
  if (tokens <= pinnable_) return {};
  return fail(Code::cannot_pin, "%zu pinned tokens leave no room: %zu slots can pin %zu", tokens,
              lossless_, pinnable_);
}

Status Cache::pin(size_t tokens) {
  SHEARS_TRY(check_room_to_pin(tokens));
  const bool in_order = position_ <= std::max(lossless_, pinned()) && late_pins_ == 0;
  if (tokens > pinned() - late_pins_ && !in_order) {
    return fail(Code::cannot_pin, "the first %zu tokens cannot be pinned once %s", tokens,
                late_pins_ == 0 ? "eviction has begun" : "a later text is pinned");
  }
  asked_pins_ = std::max(asked_pins_, tokens);
  return {};
}

void Cache::pin_newest(size_t tokens) {
  for (Head& head : heads_) {
    if (head.window() > 0) continue;
    for (size_t i = 0; i < tokens; ++i) {
      // Positions repeat in a head that never evicts and is very long. There the newest lie last.
      size_t slot = head.slots() - 1;
      while (!head.is_live(slot) || head.far().has(slot) ||
             head.age(slot, position_) != tokens - i) {
        --slot;
      }
      swap_slots(head, slot, pinned() + i);
    }
  }
  late_pins_ += tokens;
  unplaced_pins_ += tokens;
}

void Cache::clear() {
  for (Head& head : heads_) head.clear();
  position_ = 0;
  asked_pins_ = late_pins_ = unplaced_pins_ = 0;
}

void Cache::reset_to_pinned() {
  if (position_ <= asked_pins_) return;
  late_pins_ = unplaced_pins_ = 0;
  position_ = has_windows_ ? 0 : asked_pins_;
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
  late_pins_ = other.late_pins_;
}

}  // namespace shears
