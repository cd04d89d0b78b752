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
    const unsigned chosen = kind == Kind::far ? *bank->far().masks_from(start) : ~0U;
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
      return {*segment->bank, {first, std::min(kBlockSlots, segment->end - first) / kTileSlots}};
    }
    index -= divide_up(segment->end, kBlockSlots);
  }
}

Cache::Cache(Arena& arena, const Shape& shape, const Budget& budget, std::optional<Category> whole)
    : pool_(arena.charge_to(whole.value_or(Category::kv)), budget.pool()),
      policy_(&budget.policy()),
      lossless_(budget.lossless_tokens()),
      first_counted_(budget.first_counted()),
      pinnable_(budget.pinnable()),
      reach_(key_reach_of(shape)),
      pin_reach_(pin_reach_of(shape, budget)),
      max_positions_(shape.max_positions()),
      has_windows_(shape.window.has_value()),
      holds_all_windows_(budget.holds_all_windows()) {
  heads_ = arena.take_each<Head>(shape.all_kv_heads(), [&](size_t head) {
    const BankLayout own = budget.layout(head);
    return Head{budget.pool().has(own) ? Bank(nullptr, own) : Bank(arena, own)};
  });
  recurrent_ = RecurrentState(arena.charge_to(whole.value_or(Category::recurrent)), shape);
}

Segments Cache::segments(const Head& head, uint64_t tokens, uint64_t position, bool votes) const {
  using enum Segment::Kind;
  const bool near = pins_are_near_ || late_pins_ > 0;
  const bool stopped = policy_->evicts() && position >= (near ? pin_reach_ : reach_);
  // A late pin that is still being read is like any other text until its keys are in place.
  const size_t placed = stopped && !head.window() ? pinned() - unplaced_pins_ : 0;
  SHEARS_ASSERT(placed <= head.precise.used_slots(tokens));

  Segments all;
  Head::for_each_bank(head, [&](const Bank& bank, size_t) {
    const size_t first = bank.is_coarse() ? 0 : placed;
    const size_t used = bank.used_slots(tokens);
    all.add({&bank, text, QueryPosition::own, first, used});
    if (votes && !head.window() && position > far_age_of(reach_)) {
      all.add({&bank, far, QueryPosition::end_of_reach, first, used});
    }
    if (first == 0) return;
    all.add({&bank, pins, near ? QueryPosition::end_of_pin_reach : QueryPosition::end_of_reach, 0,
             first});
  });
  return all;
}

bool Cache::is_finite() const {
  bool finite = recurrent_.is_finite();
  for (const Head& head : heads_) {
    Head::for_each_bank(head, [&](const Bank& bank, size_t) {
      finite = finite && bank.is_finite(bank.used_slots(position_));
    });
  }
  return finite;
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

uint64_t Cache::coarse() const {
  uint64_t slots = 0;
  for (const Head& head : heads_) slots += head.coarse.live_slots();
  const auto heads = std::ranges::count(heads_, false, &Head::holds_its_window);
  return slots == 0 ? 0 : slots / static_cast<uint64_t>(heads);
}

bool Cache::may_evict_by(uint64_t tokens) const {
  if (holds_all_windows_) return tokens > heads_[0].window().value_or(0);
  return evicted() > 0 || (policy_->evicts() && tokens > lossless_);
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
                "this model has learned only %" PRIu64
                " positions, so its context cannot be longer, whatever the size of the KV cache",
                max_positions_);
  }
  return fail(Code::cache_full, "the cache holds %zu tokens, and its policy never evicts",
              lossless_);
}

Status Cache::check_room_to_pin(size_t tokens) const {
  if (tokens <= pinnable_) return {};
  return fail(Code::cannot_pin, "cannot pin %zu tokens: %zu slots can pin at most %zu", tokens,
              lossless_, pinnable_);
}

// A state from a smaller cache may have lost tokens that this one would have kept. A pool that has
// been shared again may have no room for more first pins before its round ends.
bool Cache::is_in_order() const {
  if (late_pins_ > 0 || (pool_.plan().bytes > 0 && position_ > lossless_)) return false;
  return std::ranges::all_of(
      heads_, [&](const Head& head) { return head.window() || head.holds_all(position_); });
}

Status Cache::pin(size_t tokens, bool near) {
  SHEARS_TRY(check_room_to_pin(tokens));
  if (tokens > pinned() - late_pins_ && !is_in_order()) {
    return fail(Code::cannot_pin, "the first %zu tokens cannot be pinned once %s", tokens,
                late_pins_ == 0 ? "eviction has begun" : "a later text is pinned");
  }
  if (tokens > max_first_pins_) {
    return fail(Code::cannot_pin,
                "the first %zu tokens cannot be pinned: the loaded state was saved from a KV cache "
                "that could pin only %zu",
                tokens, max_first_pins_);
  }
  asked_pins_ = std::max(asked_pins_, tokens);
  pins_are_near_ |= near && tokens > 0;
  return {};
}

void Cache::expect_pins(size_t tokens) {
  coming_pins_ = tokens;
  if (pool_.is_contested_at(position_)) pool_.round_end = position_;
}

void Cache::pin_newest(size_t tokens) {
  SHEARS_ASSERT(tokens <= kStep && pinned() + tokens <= std::min<uint64_t>(pinnable_, position_));
  for (Head& head : heads_) {
    if (head.window()) continue;
    Bank& bank = head.precise;
    for (size_t i = 0; i < tokens; ++i) {
      // Positions repeat in a head that never evicts and is very long. There the newest lie last.
      size_t slot = bank.slots() - 1;
      while (!bank.is_live(slot) || bank.far().has(slot) ||
             bank.age(slot, position_) != tokens - i) {
        SHEARS_ASSERT(slot > 0);
        --slot;
      }
      swap_slots(bank, slot, pinned() + i);
    }
  }
  late_pins_ += tokens;
  unplaced_pins_ += tokens;
  coming_pins_ -= std::min(coming_pins_, tokens);
}

void Cache::renew_votes(size_t until_next_asking) {
  const size_t life = std::max(std::min(reach_, kVoteLife), 2 * until_next_asking);
  votes_end_ = divide_up<uint64_t>(position_ + life, kStep) * kStep;
}

void Cache::clear() {
  truncate(0);
  unpin();
}

void Cache::unpin() {
  asked_pins_ = 0;
  pins_are_near_ = false;
}

// Later tokens leave their trace in the counts of earlier slots, which pins have no use for.
uint64_t Cache::untouched_tokens(size_t pins) const {
  // NaN reaches earlier slots too, if it came in the same step as they did.
  if (is_recurrent() || !is_finite()) return 0;
  const auto is_whole = [&](const Head& head) { return head.holds_all(position_); };
  const bool whole = late_pins_ == 0 && std::ranges::all_of(heads_, is_whole);
  const uint64_t held = whole          ? position_
                        : has_windows_ ? 0
                                       : std::min<uint64_t>(position_, asked_pins_);
  return std::min<uint64_t>(
      {held, std::max(first_counted_, has_windows_ ? 0 : pins), max_first_pins_});
}

void Cache::truncate(uint64_t tokens) {
  position_ = tokens;
  late_pins_ = unplaced_pins_ = coming_pins_ = 0;
  votes_end_ = UINT64_MAX;
  max_first_pins_ = SIZE_MAX;
  SHEARS_ASSERT(tokens == 0 || !is_recurrent());
  if (tokens == 0) {
    std::ranges::fill(recurrent_.all(), 0.0F);
    pool_.clear(heads_);
    for (Head& head : heads_) {
      if (!pool_.has(head)) head.precise.clear();
    }
    return;
  }
  for (Head& head : heads_) {
    Head::for_each_bank(head, [&](Bank& bank, size_t first) {
      bank.live().for_each(bank.slots(), [&](size_t slot) {
        if (first + slot >= tokens) bank.release(slot);
      });
      bank.forget_attention();
    });
  }
  pool_.restart(heads_);
}

void Cache::reset_to_pinned() {
  if (position_ <= asked_pins_) return;
  truncate(keeps_pins_whole() && is_finite() ? asked_pins_ : 0);
}

void Cache::copy_from(const Cache& other) {
  SHEARS_ASSERT(other.heads_.size() == heads_.size() && other.unplaced_pins_ == 0);
  if (&other == this) return;
  pool_.copy_from(other.pool_, other.heads_, heads_);
  for (size_t i = 0; i < heads_.size(); ++i) {
    Bank& own = heads_[i].precise;
    if (!pool_.has(heads_[i])) own.copy_from(other.heads_[i].precise, own.bytes().data());
  }
  std::ranges::copy(other.recurrent_.all(), recurrent_.all().begin());
  position_ = other.position_;
  asked_pins_ = other.asked_pins_;
  late_pins_ = other.late_pins_;
  coming_pins_ = 0;
  pins_are_near_ = other.pins_are_near_;
  votes_end_ = other.votes_end_;
  max_first_pins_ = other.max_first_pins_;
}

}  // namespace shears
