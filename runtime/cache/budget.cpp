#include "runtime/cache/budget.h"

#include <algorithm>
#include <cinttypes>

#include "runtime/base/limits.h"

namespace shears {
namespace {

// The most slots that a head could have on average.
size_t mean_bound(const Shape& shape, const CacheOptions& options) {
  if (options.policy->evicts()) {
    return std::min(options.budget.value_or(SIZE_MAX), reach_of(shape));
  }
  return round_up_to_tile(options.budget.value_or(shape.trained_context));
}

Status check(const Shape& shape, const CacheOptions& options) {
  if (options.policy == nullptr) return fail(Code::bad_argument, "the cache has no policy");
  for (const auto& [name, slots] :
       {std::pair("budget", options.budget), std::pair("horizon", options.horizon)}) {
    if (slots && (*slots < kMinBudget || *slots > limits::kBudget)) {
      return fail(Code::bad_argument, "the %s is %zu; it must be from %zu to %zu", name, *slots,
                  kMinBudget, limits::kBudget);
    }
  }
  if (options.profile && options.profile->heads() != shape.layers * shape.kv_heads) {
    return fail(Code::bad_argument, "the profile has %zu heads; this model has %zu",
                options.profile->heads(), shape.layers * shape.kv_heads);
  }
  const size_t slots = round_down_to_tile(mean_bound(shape, options));
  if (options.max_pinned > options.policy->pinnable(slots)) {
    return fail(Code::bad_argument, "%zu pinned tokens leave no room: %zu slots can pin %zu",
                options.max_pinned, slots, options.policy->pinnable(slots));
  }
  return {};
}

}  // namespace

struct Budget::Totals {
  bool within(const Totals& room) const { return slots <= room.slots && bytes <= room.bytes; }
  void add(const HeadLayout& layout) {
    slots += layout.slots;
    bytes += layout.bytes();
  }
  Totals replacing(const HeadLayout& old, const HeadLayout& with) const {
    return {slots - old.slots + with.slots, bytes - old.bytes() + with.bytes()};
  }

  uint64_t slots = 0;
  uint64_t bytes = 0;
};

Budget::Budget(const Shape& shape, const CacheOptions& options)
    : shares_(shape, options),
      heads_(shape.layers * shape.kv_heads),
      kv_heads_(shape.kv_heads),
      reach_(reach_of(shape)) {}

Result<Budget> Budget::split(const Shape& shape, CacheOptions options) {
  if (!options.budget && !options.kv_bytes) {
    options.budget = std::min(kDefaultBudget, shape.trained_context);
  }
  SHEARS_TRY(check(shape, options));

  Budget budget(shape, options);
  const Totals room{.slots = uint64_t{mean_bound(shape, options)} * budget.heads_,
                    .bytes = options.kv_bytes.value_or(UINT64_MAX)};
  if (!budget.totals_at(0).within(room)) {
    return fail(Code::out_of_memory, "the cache is given %" PRIu64 " bytes; the least is %" PRIu64,
                room.bytes, min_bytes(shape, options));
  }
  budget.fill(room);
  budget.summarize(round_down_to_tile(mean_bound(shape, options)));
  return budget;
}

uint64_t Budget::min_bytes(const Shape& shape, CacheOptions options) {
  options.kv_bytes = 0;
  return Budget(shape, options).totals_at(0).bytes;
}

Budget::Totals Budget::totals_at(Shares::Level level) const {
  Totals totals{.bytes = table_bytes(heads_)};
  for (size_t head = 0; head < heads_; ++head) totals.add(shares_.at(level, head));
  return totals;
}

void Budget::fill(const Totals& room) {
  for (Shares::Level bit = 1U << 30; bit != 0; bit >>= 1) {
    const Shares::Level higher = level_ | bit;
    if (higher < Shares::kTopLevel && totals_at(higher).within(room)) level_ = higher;
  }
  if (shares_.equal()) return;

  for (Totals totals = totals_at(level_); raised_ < heads_; ++raised_) {
    const HeadLayout now = shares_.at(level_, raised_);
    const HeadLayout next = shares_.at(level_ + 1, raised_);
    if (totals.replacing(now, next).within(room)) {
      totals = totals.replacing(now, next);
      continue;
    }
    for (size_t slots = now.slots + kTileSlots; slots <= next.slots; slots += kTileSlots) {
      if (!totals.replacing(now, shares_.resized(now, slots)).within(room)) break;
      spare_slots_ = slots - now.slots;
    }
    return;
  }
}

void Budget::summarize(size_t mean_bound) {
  Totals totals{.bytes = table_bytes(heads_)};
  for (size_t head = 0; head < heads_; ++head) {
    const HeadLayout own = layout(head);
    totals.add(own);
    min_slots_ = std::min(min_slots_, own.slots);
    max_slots_ = std::max(max_slots_, own.slots);
    if (!own.holds_its_window()) lossless_ = std::min(lossless_, own.slots);
    if (own.window == 0) pinnable_ = std::min(pinnable_, policy().pinnable(own.slots));
  }
  // A model may have windows in every layer.
  holds_all_windows_ = lossless_ == SIZE_MAX;
  if (holds_all_windows_) lossless_ = mean_bound;
  if (pinnable_ == SIZE_MAX) pinnable_ = policy().pinnable(mean_bound);
  all_slots_ = totals.slots;
  bytes_ = totals.bytes;
}

HeadLayout Budget::layout(size_t head) const {
  const HeadLayout shared = shares_.at(head < raised_ ? level_ + 1 : level_, head);
  return head == raised_ ? shares_.resized(shared, shared.slots + spare_slots_) : shared;
}

}  // namespace shears
