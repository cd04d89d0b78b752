#include "runtime/cache/budget.h"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cmath>
#include <cstring>
#include <span>

#include "runtime/base/limits.h"

namespace shears {
namespace {

constexpr SlotType kFewBits[] = {SlotType::q8, SlotType::q6, SlotType::q4};

// Without a horizon, a profile suits a text of this many budgets, and no shorter than this.
constexpr double kBudgetsInHorizon = 2.6;
constexpr size_t kMinHorizon = 2048;

// Enough for the padding of a head not to count in the bytes of a slot.
constexpr size_t kSampleSlots = 1024;

// Under `late`, the last layer gets this much more than the mean, and the first this much less.
constexpr double kLateTilt = 0.4;

// A pool needs more than this for each head to be worth its codebooks and its fresh slots.
constexpr size_t kMinPoolSlots = 64;

// No head of a pool grows beyond so many budgets, which bounds the scratch of attention. Without a
// profile less is known of what a head is worth.
constexpr size_t kMaxBudgetsInHead = 16;
constexpr size_t kMaxBudgetsInUnknownHead = 8;

std::span<const SlotType> choices(const std::optional<SlotType>& type) {
  return type ? std::span(&*type, 1) : std::span<const SlotType>(kFewBits);
}

// A type's rounding error, as a share of q4's. Each bit more leaves a quarter of it.
float rounding_share(SlotType type) {
  const SlotFormat& format = format_of(type);
  return format.quantized ? 256.0F / static_cast<float>(1 << 2 * format.bits) : 0;
}

// Calls `visit(slots, error)` along a head's curve, four times in each doubling, up to the horizon.
template <class Visit>
void walk_curve(const Profile::Curves& curves, size_t head, Visit visit) {
  constexpr size_t kSteps = 4;
  constexpr float kNothing = 1e-30F;
  const size_t last = curves.errors.columns() - 1;
  for (size_t point = 0; point < last; ++point) {
    float error = curves.errors.at(head, point) + kNothing;
    const float next = curves.errors.at(head, point + 1) + kNothing;
    const float ratio = std::sqrt(std::sqrt(next)) / std::sqrt(std::sqrt(error));
    for (size_t step = 0; step < kSteps; ++step) {
      visit((kMinBudget << point) / kSteps * (kSteps + step), error);
      error *= ratio;
    }
  }
  // Toward the horizon, fewer queries miss anything, and each misses less.
  const size_t start = kMinBudget << last;
  for (size_t step = 0; step <= kSteps; ++step) {
    const float left = static_cast<float>(kSteps - step) / kSteps;
    visit(start + (curves.horizon - start) * step / kSteps,
          (curves.errors.at(head, last) + kNothing) * left * left);
  }
}

// What a cache takes beside its heads' own spans.
uint64_t table_bytes(size_t heads) {
  Arena arena;
  arena.charge_to(Category::kv).take<Head>(heads);
  return arena.used(Category::kv).value();
}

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
  if (options.profile && options.profile->heads() != shape.all_kv_heads()) {
    return fail(Code::bad_argument, "the profile has %zu heads; this model has %zu",
                options.profile->heads(), shape.all_kv_heads());
  }
  const size_t slots = round_down_to_tile(mean_bound(shape, options));
  if (options.max_pinned > options.policy->pinnable(slots)) {
    return fail(Code::bad_argument,
                "cannot pin %zu tokens: a budget of %zu slots can pin at most %zu",
                options.max_pinned, slots, options.policy->pinnable(slots));
  }
  return {};
}

}  // namespace

SavedHeads::Row SavedHeads::parse(std::span<const std::byte> row) {
  uint32_t slots = 0;
  std::memcpy(&slots, row.data(), sizeof(slots));
  return {slots, static_cast<SlotType>(row[4]), static_cast<SlotType>(row[5])};
}

SavedHeads::PoolRow SavedHeads::parse_pool_row(std::span<const std::byte> row) {
  uint32_t slots = 0;
  float demand = 0;
  std::memcpy(&slots, row.data(), sizeof(slots));
  std::memcpy(&demand, &row[6], sizeof(demand));
  return {slots, {static_cast<uint8_t>(row[4]), static_cast<uint8_t>(row[5])}, demand};
}

HeadShare SavedHeads::share_of(size_t head) const {
  const size_t slots = parse(table.subspan(head * kRowBytes, kRowBytes)).slots;
  const PoolRow coarse =
      pool_table.empty() ? PoolRow{}
                         : parse_pool_row(pool_table.subspan(head * kPoolRowBytes, kPoolRowBytes));
  return {round_up_to_tile(static_cast<size_t>(std::min<uint64_t>(slots, position))),
          coarse.coarse_slots, coarse.bits};
}

SavedHeads::Row SavedHeads::needs_of(size_t head) const {
  Row row = parse(table.subspan(head * kRowBytes, kRowBytes));
  const HeadShare share = share_of(head);
  row.slots = round_up_to_tile(
      static_cast<size_t>(std::min<uint64_t>(share.precise + share.coarse, position)));
  return row;
}

size_t reach_of(const Shape& shape) {
  return round_down_to_tile(std::min(shape.trained_context, limits::kReach));
}

size_t key_reach_of(const Shape& shape) {
  return std::min(reach_of(shape) * (shape.has_learned_positions() ? 2 : 1), limits::kReach);
}

size_t min_slots_for(const Policy& policy, size_t pins) {
  size_t slots = std::max(kMinBudget, round_down_to_tile(pins));
  while (policy.pinnable(slots) < pins) slots += kTileSlots;
  return slots;
}

Shares::Shares(const Shape& shape, const CacheOptions& options)
    : shape_(&shape),
      options_(options),
      given_key_type_(options.key_type),
      given_value_type_(options.value_type),
      min_slots_(min_slots_for(options)),
      max_slots_(options.policy->evicts() ? reach_of(shape) : limits::kBudget) {
  if (!options.budget) max_slots_ = std::min(max_slots_, round_up_to_tile(shape.trained_context));
  const SlotType key_type = options.key_type.value_or(SlotType::q8);
  const SlotType value_type = options.value_type.value_or(SlotType::q8);
  const size_t budget = equal_slots(key_type, value_type);
  const size_t whole_text =
      std::min(max_slots_, round_up_to_tile(options.horizon.value_or(max_slots_)));

  // Where equal shares lose nothing, there is nothing to choose.
  const bool lossless = holds(whole_text, key_type, value_type) || !options.policy->evicts();
  if (lossless) {
    options_.profile.reset();
    options_.late = false;
  }
  if (lossless || options.budget) {
    options_.key_type = key_type;
    options_.value_type = value_type;
  }
  if (!options_.profile) {
    choose_equal_types(whole_text);
    // What windows leave over is not handed to other layers, so no head has more than the budget.
    if (equal() && options.budget) {
      const auto to_tile = options.policy->evicts() ? round_down_to_tile : round_up_to_tile;
      max_slots_ = std::min(max_slots_, to_tile(*options.budget));
    }
  } else if (options.horizon) {
    max_slots_ = std::max(whole_text, min_slots_);
  } else {
    const auto wanted = static_cast<size_t>(kBudgetsInHorizon * static_cast<double>(budget));
    const size_t measured = options.profile->curves_for(std::max(wanted, kMinHorizon)).horizon;
    max_slots_ = std::min(max_slots_, round_up_to_tile(std::max({measured, wanted, min_slots_})));
  }
}

// A head of equal shares loses far more to eviction than to rounding, except with 4-bit keys. So
// this takes the finest types that hold the whole text, and failing that the coarsest that are
// safe.
void Shares::choose_equal_types(size_t wanted_slots) {
  using enum SlotType;
  const CacheOptions given = options_;
  for (const auto& [keys, values] : {std::pair(q8, q8), {q8, q6}, {q6, q6}, {q6, q4}}) {
    options_.key_type = given.key_type.value_or(keys);
    options_.value_type = given.value_type.value_or(values);
    if (holds(wanted_slots, *options_.key_type, *options_.value_type)) return;
  }
}

// Those of a cache whose heads all have `slots`, as far as their windows need them.
uint64_t Shares::bytes_of_all(size_t slots, SlotType key_type, SlotType value_type) const {
  uint64_t bytes = 0;
  for (size_t layer = 0; layer < shape_->layers; ++layer) {
    bytes +=
        shape_->layer(layer).own_kv_heads() * layout(layer, slots, key_type, value_type).bytes();
  }
  return bytes;
}

// Whether every head could have this many slots, and room for the pins.
bool Shares::holds(size_t slots, SlotType key_type, SlotType value_type) const {
  const uint64_t bytes = table_bytes(shape_->all_kv_heads()) +
                         bytes_of_all(std::max(slots, min_slots_), key_type, value_type);
  return slots <= options_.budget.value_or(SIZE_MAX) &&
         bytes <= options_.kv_bytes.value_or(UINT64_MAX);
}

// About how many slots each head would have if all had the same.
size_t Shares::equal_slots(SlotType key_type, SlotType value_type) const {
  const size_t by_count = options_.budget.value_or(limits::kBudget);
  if (!options_.kv_bytes) return by_count;
  const size_t heads = shape_->all_kv_heads();
  const Checked scaled = Checked(*options_.kv_bytes / heads) * kSampleSlots;
  const uint64_t sample_bytes = bytes_of_all(kSampleSlots, key_type, value_type) / heads;
  return static_cast<size_t>(std::min<uint64_t>(by_count, scaled.value() / sample_bytes));
}

BankLayout Shares::layout(size_t layer, size_t slots, SlotType key_type,
                          SlotType value_type) const {
  const LayerShape own = shape_->layer(layer);
  if (own.outlier_keys) key_type = SlotType::f32;
  return resized({0, own.head_size, key_type, value_type, 0, own.window}, slots);
}

BankLayout Shares::resized(BankLayout layout, size_t slots) const {
  layout.slots = layout.window ? std::min(slots, slots_for_window(*layout.window)) : slots;
  const auto counts = options_.policy->counts;
  layout.counts = counts == nullptr || layout.holds_its_window() ? 0 : counts(layout.slots);
  layout.guesses = options_.policy->guesses && !layout.holds_its_window();
  return layout;
}

BankLayout Shares::at(Level level, size_t head) const {
  const BankLayout share = share_at(level, head);
  if (!options_.saved) return share;
  const SavedHeads::Row needs = options_.saved->needs_of(head);
  const size_t max = options_.policy->evicts() ? reach_of(*shape_) : limits::kBudget;
  return layout(shape_->layer_of(head), std::max(share.slots, std::min(needs.slots, max)),
                given_key_type_.value_or(needs.key_type),
                given_value_type_.value_or(needs.value_type));
}

BankLayout Shares::share_at(Level level, size_t head) const {
  // The bits of a positive float grow with it.
  if (options_.profile) return allocate_slots(head, std::bit_cast<float>(kTopLevel - level));

  const size_t layer = shape_->layer_of(head);
  double share = level;
  if (options_.late && shape_->layers > 1) {
    const double depth = static_cast<double>(layer) / static_cast<double>(shape_->layers - 1);
    share *= 1 + kLateTilt * (2 * depth - 1);
  }
  const auto slots = static_cast<size_t>(std::min(share, static_cast<double>(max_slots_)));
  const size_t min = shape_->layer(layer).window ? kMinBudget : min_slots_;
  return layout(layer, std::max(round_down_to_tile(slots), min), *options_.key_type,
                *options_.value_type);
}

// The slots and types that make a head's error, plus `price` for each of its bytes, the least. When
// every head pays one price, no byte would remove more error elsewhere.
BankLayout Shares::allocate_slots(size_t head, float price) const {
  const Profile& profile = *options_.profile;
  const Profile::Curves& curves = profile.curves_for(max_slots_);
  const size_t layer = shape_->layer_of(head);
  const std::optional<size_t> window = shape_->layer(layer).window;
  const size_t pins = window ? 0 : min_slots_ - kMinBudget;
  const size_t enough = window ? std::min(max_slots_, slots_for_window(*window)) : max_slots_;
  // A curve is scaled to the length that is wanted, unless a window bounded what it measured.
  const size_t length = window && *window <= curves.horizon ? curves.horizon : max_slots_;

  BankLayout best{};
  double best_cost = INFINITY;
  for (const SlotType key_type : choices(options_.key_type)) {
    for (const SlotType value_type : choices(options_.value_type)) {
      const BankLayout sample = layout(layer, kSampleSlots, key_type, value_type);
      const double rounding = profile.key_error(head) * rounding_share(sample.key_type) +
                              double{profile.value_error(head)} * rounding_share(value_type);
      const double slot_price =
          price * static_cast<double>(sample.bytes()) / static_cast<double>(sample.slots);
      const auto consider = [&](size_t slots, float error) {
        const double cost = error + rounding + slot_price * static_cast<double>(slots);
        if (cost >= best_cost) return;
        best_cost = cost;
        best = resized(sample, slots);
      };
      walk_curve(curves, head, [&](size_t point, float error) {
        const auto scaled = static_cast<size_t>(uint64_t{point} * length / curves.horizon);
        const size_t slots =
            pins + std::max(kMinBudget, point == kMinBudget ? 0 : round_up_to_tile(scaled));
        consider(std::min(slots, enough), slots < enough ? error : 0);
      });
      consider(enough, 0);
    }
  }
  return best;
}

struct Budget::Totals {
  bool within(const Totals& room) const { return slots <= room.slots && bytes <= room.bytes; }
  void add(const BankLayout& layout) {
    slots += layout.slots;
    bytes += layout.bytes();
  }
  Totals replacing(const BankLayout& old, const BankLayout& with) const {
    return {slots - old.slots + with.slots, bytes - old.bytes() + with.bytes()};
  }

  uint64_t slots = 0;
  uint64_t bytes = 0;
};

Budget::Budget(const Shape& shape, const CacheOptions& options)
    : shares_(shape, options), heads_(shape.all_kv_heads()) {
  if (options.policy->guesses) profile_ = options.profile;
}

Result<Budget> Budget::split(const Shape& shape, CacheOptions options) {
  if (!options.budget && !options.kv_bytes) {
    options.budget = std::min(kDefaultBudget, shape.trained_context);
  }
  SHEARS_TRY(check(shape, options));
  if (const std::optional<Budget> pool = split_pool(shape, options)) return *pool;
  return split_fixed(shape, options);
}

// There is none where equal heads lose nothing, or where only fixed ones have room for the pins or
// the state, as they may with fewer bits.
std::optional<Budget> Budget::split_pool(const Shape& shape, const CacheOptions& options) {
  if (!options.pooled || options.policy != policies().data()) return std::nullopt;
  if (!options.kv_bytes) return split_pool(shape, options, std::nullopt);
  // A pool does not pad its heads, so it may have room for a tile more than fixed ones have.
  const uint64_t padding =
      std::min<uint64_t>(shape.all_kv_heads() * Arena::kAlignment, UINT64_MAX - *options.kv_bytes);
  const std::optional<Budget> pool = split_pool(shape, options, *options.kv_bytes + padding);
  if (pool && pool->bytes_ <= *options.kv_bytes) return pool;
  return split_pool(shape, options, options.kv_bytes);
}

std::optional<Budget> Budget::split_pool(const Shape& shape, const CacheOptions& options,
                                         std::optional<uint64_t> padded_bytes) {
  Result<Budget> equal =
      split_fixed(shape, {.budget = options.budget,
                          .kv_bytes = padded_bytes,
                          .policy = &pooled_policy(),
                          .key_type = options.key_type.value_or(SlotType::q8),
                          .value_type = options.value_type.value_or(SlotType::q8),
                          .max_pinned = options.max_pinned});
  if (!equal.ok() || equal->holds_all_windows_ || equal->lossless_ < kMinPoolSlots ||
      equal->lossless_ >= std::min(reach_of(shape), options.horizon.value_or(SIZE_MAX))) {
    return std::nullopt;
  }
  // Heads without a window may have been raised above the others, for the pins.
  if (equal->max_slots_ > equal->lossless_) return std::nullopt;
  equal->plan_pool(options);
  if (options.saved && !equal->holds(*options.saved, options)) return std::nullopt;
  return *equal;
}

void Budget::plan_pool(const CacheOptions& options) {
  profile_ = options.profile;
  pool_ = {.slots = lossless_, .has_codes = !options.key_type && !options.value_type};
  uint64_t beside = table_bytes(heads_);
  uint64_t first_bytes = 0;
  uint64_t tile_bytes = 0;
  size_t largest_saved = 0;
  for (size_t head = 0; head < heads_; ++head) {
    const BankLayout own = layout(head);
    if (own.holds_its_window()) {
      beside += own.bytes();
      continue;
    }
    first_bytes += own.packed_bytes();
    tile_bytes += own.tile_bytes();
    if (options.saved) largest_saved = std::max(largest_saved, options.saved->needs_of(head).slots);
  }

  // What whole tiles for every head leave of either bound is in the pool too.
  const uint64_t by_slots =
      options.budget ? first_bytes + tile_bytes * (*options.budget % kTileSlots) / kTileSlots
                     : UINT64_MAX;
  const uint64_t by_bytes = std::max(options.kv_bytes.value_or(UINT64_MAX), beside) - beside;
  pool_.bytes =
      std::max(first_bytes, std::min(by_slots, by_bytes / Arena::kAlignment * Arena::kAlignment));
  bytes_ = beside + Checked(pool_.bytes).rounded_up(Arena::kAlignment).value();
  for (size_t head = 0; head < heads_; ++head) {
    if (!pool_.has(layout(head))) continue;
    SHEARS_ASSERT(tile_bytes > 0);
    all_slots_ += (pool_.bytes - first_bytes) * kTileSlots / tile_bytes;
  }

  const size_t usual = profile_ ? std::max(kMaxBudgetsInHead * lossless_, kMinHorizon)
                                : kMaxBudgetsInUnknownHead * lossless_;
  const size_t wanted = std::min(round_up_to_tile(options.horizon.value_or(usual)), usual);
  pool_.max_slots = std::min(std::max({lossless_, wanted, largest_saved}), reach());
}

Result<Budget> Budget::split_fixed(const Shape& shape, const CacheOptions& options) {
  Budget budget(shape, options);
  const Totals room{.slots = uint64_t{mean_bound(shape, options)} * budget.heads_,
                    .bytes = options.kv_bytes.value_or(UINT64_MAX)};
  if (!budget.totals_at(0).within(room)) {
    return fail(Code::out_of_memory,
                "the cache is given %" PRIu64 " bytes; the minimum is %" PRIu64, room.bytes,
                min_bytes(shape, options));
  }
  budget.fill(room);
  budget.summarize(round_down_to_tile(mean_bound(shape, options)));
  return budget;
}

uint64_t Budget::min_bytes(const Shape& shape, CacheOptions options) {
  options.kv_bytes = 0;
  uint64_t min = Budget(shape, options).totals_at(0).bytes;
  // Only a pool can hold a state's coarse slots as they are.
  if (!options.saved || options.saved->pool_table.empty()) return min;
  for (uint64_t less = std::bit_floor(min); less > 0; less /= 2) {
    options.kv_bytes = min - std::min(min, less);
    if (split_pool(shape, options)) min = *options.kv_bytes;
  }
  return min;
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
    const BankLayout now = shares_.at(level_, raised_);
    const BankLayout next = shares_.at(level_ + 1, raised_);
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
    const BankLayout own = layout(head);
    totals.add(own);
    min_slots_ = std::min(min_slots_, own.slots);
    max_slots_ = std::max(max_slots_, own.slots);
    if (!own.holds_its_window()) lossless_ = std::min(lossless_, own.slots);
    if (!own.window) pinnable_ = std::min(pinnable_, policy().pinnable(own.slots));
  }
  // A model may have windows in every layer.
  holds_all_windows_ = lossless_ == SIZE_MAX;
  if (holds_all_windows_) lossless_ = mean_bound;
  if (pinnable_ == SIZE_MAX) pinnable_ = policy().pinnable(mean_bound);
  all_slots_ = totals.slots;
  bytes_ = totals.bytes;
}

// That is a few half-lives before anything can be evicted. The policies and the sharings that are
// there to be compared with count all.
size_t Budget::first_counted() const {
  constexpr size_t kCountedPositions = 256;
  if (policy().observe == nullptr && policy().score_slots == nullptr) return lossless_;
  if (!is_pool() && !(shares_.options().pooled && &policy() == policies().data())) return 0;
  const size_t first_eviction = pool_.has_codes ? round_down_to_tile(lossless_ * 5 / 4) : lossless_;
  return std::min(lossless_, first_eviction - std::min(first_eviction, kCountedPositions));
}

size_t Budget::mean_coarse_slots() const {
  SHEARS_ASSERT(heads_ > 0);
  uint64_t slots = 0;
  size_t heads = 0;
  for (size_t head = 0; head < heads_; ++head) {
    const BankLayout own = layout(head);
    if (own.holds_its_window()) continue;
    ++heads;
    if (!pool_.has(own) || !pool_.coarsens(own)) {
      slots += own.slots;
      continue;
    }
    const uint64_t bytes = own.packed_bytes() - own.with_slots(kMinBudget).packed_bytes();
    const uint64_t coarse = bytes * kTileSlots / own.as_coarse(0, kUsualBits).tile_bytes();
    slots += std::min<uint64_t>(kMinBudget + coarse, pool_.max_slots_of(own));
  }
  return std::max(mean_slots(), to_size(slots / std::max<size_t>(heads, 1)));
}

bool Budget::holds(const SavedHeads& saved, const CacheOptions& given) const {
  uint64_t pooled_bytes = 0;
  for (size_t head = 0; head < heads_; ++head) {
    BankLayout own = layout(head);
    const SavedHeads::Row needs = saved.needs_of(head);
    if (pool_.has(own)) {
      const HeadShare share =
          pool_.part_of(saved.share_of(head), own, kMinBudget, PoolPlan::kWhole);
      pooled_bytes += share.bytes(own);
      own.slots = share.precise + share.coarse;
    }
    if (own.slots < needs.slots || (!given.key_type && is_coarser(own.key_type, needs.key_type)) ||
        (!given.value_type && is_coarser(own.value_type, needs.value_type))) {
      return false;
    }
  }
  return pooled_bytes <= pool_.bytes;
}

BankLayout Budget::layout(size_t head) const {
  const BankLayout shared = shares_.at(head < raised_ ? level_ + 1 : level_, head);
  return head == raised_ ? shares_.resized(shared, shared.slots + spare_slots_) : shared;
}

}  // namespace shears
