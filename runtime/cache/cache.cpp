#include "runtime/cache/cache.h"

#include <algorithm>
#include <cinttypes>

namespace shears {

// A small model overlooks what lies thousands of tokens back. So pins seem no further away than
// in a conversation that just fills the budget.
size_t pin_reach_of(const Shape& shape, const Budget& budget) {
  constexpr size_t kMinReach = 512;
  const size_t filled =
      std::max({kMinReach, budget.mean_slots(), budget.lossless_tokens(), budget.pinnable() + 1});
  return std::min(key_reach_of(shape), round_up_to_tile(filled));
}

BlockMask Segment::members_in(SlotBlock block) const {
  BlockMask masks{};
  for (size_t tile = 0; tile < block.tiles; ++tile) {
    const size_t start = block.first + tile * kTileSlots;
    const auto below = [&](size_t slot) {
      return (1U << std::min(slot - std::min(slot, start), kTileSlots)) - 1;
    };
    const unsigned chosen = kind == Kind::far ? *head->far().masks_from(start) : ~0U;
    masks[tile] = static_cast<TileMask>(chosen & below(end) & ~below(first));
  }
  return masks;
}

size_t Segments::blocks() const {
  size_t count = 0;
  for (const Segment& segment : *this) {
    if (segment.kind == Segment::Kind::text) count += divide_up(segment.end, kBlockSlots);
  }
  return count;
}

Segments::Block Segments::block(size_t index) const {
  SHEARS_ASSERT(index < blocks());
  for (const Segment* segment = begin();; ++segment) {
    if (segment->kind != Segment::Kind::text) continue;
    const size_t first = index * kBlockSlots;
    if (first < segment->end) {
      return {*segment->head, {first, std::min(kBlockSlots, segment->end - first) / kTileSlots}};
    }
    index -= divide_up(segment->end, kBlockSlots);
  }
}

Cache::Cache(Arena& arena, const Shape& shape, const Budget& budget)
    : policy_(&budget.policy()),
      lossless_(budget.lossless_tokens()),
      pinnable_(budget.pinnable()),
      reach_(key_reach_of(shape)),
      pin_reach_(pin_reach_of(shape, budget)),
      max_positions_(shape.max_positions()),
      has_windows_(shape.window.has_value()),
      holds_all_windows_(budget.holds_all_windows()) {
  heads_ = arena.take_each<Head>(shape.all_kv_heads(),
                                 [&](size_t head) { return Head(arena, budget.layout(head)); });
}

Segments Cache::segments(const Head& head, uint64_t tokens, uint64_t position, bool votes) const {
  using enum Segment::Kind;
  const bool near = pins_are_near_ || late_pins_ > 0;
  const bool stopped = policy_->evicts() && position >= (near ? pin_reach_ : reach_);
  // A late pin that is still being read is like any other text until its keys are in place.
  const size_t placed = stopped && !head.window() ? pinned() - unplaced_pins_ : 0;
  const size_t used = head.used_slots(tokens);
  SHEARS_ASSERT(placed <= used);

  Segments all;
  all.add({&head, text, QueryPosition::own, placed, used});
  if (votes && !head.window() && position > far_age_of(reach_)) {
    all.add({&head, far, QueryPosition::end_of_reach, placed, used});
  }
  if (placed > 0) {
    all.add({&head, pins, near ? QueryPosition::end_of_pin_reach : QueryPosition::end_of_reach, 0,
             placed});
  }
  return all;
}

bool Cache::is_finite() const {
  return std::ranges::all_of(
      heads_, [&](const Head& head) { return head.is_finite(head.used_slots(position_)); });
}

uint64_t Cache::evicted() const {
  uint64_t live = 0;
  size_t heads = 0;
  for (const Head& head : heads_) {
    if (head.holds_its_window()) continue;
    live += head.live_slots();
    ++heads;
  }
  if (heads == 0) return position_ - std::min<uint64_t>(position_, heads_[0].window().value_or(0));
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

Status Cache::pin(size_t tokens, bool near) {
  SHEARS_TRY(check_room_to_pin(tokens));
  // A state from a smaller cache may have lost tokens that this one would have kept.
  const bool whole = std::ranges::all_of(
      heads_, [&](const Head& head) { return head.window() || head.holds_all(position_); });
  const bool in_order = whole && position_ <= std::max(lossless_, pinned()) && late_pins_ == 0;
  if (tokens > pinned() - late_pins_ && !in_order) {
    return fail(Code::cannot_pin, "the first %zu tokens cannot be pinned once %s", tokens,
                late_pins_ == 0 ? "eviction has begun" : "a later text is pinned");
  }
  if (tokens > max_first_pins_) {
    return fail(Code::cannot_pin,
                "the first %zu tokens cannot be pinned: their state could pin only %zu", tokens,
                max_first_pins_);
  }
  asked_pins_ = std::max(asked_pins_, tokens);
  pins_are_near_ |= near && tokens > 0;
  return {};
}

void Cache::pin_newest(size_t tokens) {
  SHEARS_ASSERT(tokens <= kStep && pinned() + tokens <= std::min<uint64_t>(pinnable_, position_));
  for (Head& head : heads_) {
    if (head.window()) continue;
    for (size_t i = 0; i < tokens; ++i) {
      // Positions repeat in a head that never evicts and is very long. There the newest lie last.
      size_t slot = head.slots() - 1;
      while (!head.is_live(slot) || head.far().has(slot) ||
             head.age(slot, position_) != tokens - i) {
        SHEARS_ASSERT(slot > 0);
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
  pins_are_near_ = false;
  max_first_pins_ = SIZE_MAX;
}

void Cache::reset_to_pinned() {
  if (position_ <= asked_pins_) return;
  late_pins_ = unplaced_pins_ = 0;
  max_first_pins_ = SIZE_MAX;
  // NaN reaches the pins too, if it came in the same step as they did.
  if (has_windows_ || !is_finite()) {
    for (Head& head : heads_) head.clear();
    position_ = 0;
    return;
  }
  position_ = asked_pins_;
  for (Head& head : heads_) {
    for (size_t slot = asked_pins_; slot < head.slots(); ++slot) {
      if (head.is_live(slot)) head.release(slot);
    }
  }
}

void Cache::copy_from(const Cache& other) {
  SHEARS_ASSERT(other.heads_.size() == heads_.size() && other.unplaced_pins_ == 0);
  if (&other == this) return;
  for (size_t i = 0; i < heads_.size(); ++i) heads_[i].copy_from(other.heads_[i]);
  position_ = other.position_;
  asked_pins_ = other.asked_pins_;
  late_pins_ = other.late_pins_;
  pins_are_near_ = other.pins_are_near_;
  max_first_pins_ = other.max_first_pins_;
}

}  // namespace shears
