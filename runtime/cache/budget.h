// What a caller chooses about a conversation's cache, and the slots and types that this gives to
// each head.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "runtime/base/status.h"
#include "runtime/cache/bank.h"
#include "runtime/cache/policy.h"
#include "runtime/cache/pool.h"
#include "runtime/cache/profile.h"
#include "runtime/model/shape.h"

namespace shears {

inline constexpr size_t kDefaultBudget = 1024;

// The heads of a saved state: a view of their table in its file, which has been checked.
struct SavedHeads {
  static constexpr size_t kRowBytes = 6;
  struct Row {
    size_t slots;
    SlotType key_type;
    SlotType value_type;
  };
  static Row parse(std::span<const std::byte> row);

  // A state of a pool has a second table.
  static constexpr size_t kPoolRowBytes = 10;
  struct PoolRow {
    size_t coarse_slots = 0;
    CodeBits bits = HeadShare{}.bits;
    float demand = 0;
  };
  static PoolRow parse_pool_row(std::span<const std::byte> row);

  // With no more slots than the state's tokens can have taken. A row counts coarse slots too.
  Row needs_of(size_t head) const;
  HeadShare share_of(size_t head) const;

  std::span<const std::byte> table;
  std::span<const std::byte> pool_table;
  uint64_t position;
};

struct CacheOptions {
  // The mean precise slots of a head, and the bytes of the whole cache. Each is a bound. With
  // neither, the budget is kDefaultBudget or the trained context, whichever is smaller.
  std::optional<size_t> budget{};
  std::optional<uint64_t> kv_bytes{};

  const Policy* policy = policies().data();

  // Whether the heads of the default policy share a pool, if that is large enough and has a use.
  // Otherwise each has fixed slots.
  bool pooled = false;

  // The default is q8, and in a pool with neither type given, older slots become coarse. If
  // kv_bytes is the only bound on fixed heads, they take whatever keeps the most quality in it.
  std::optional<SlotType> key_type{};
  std::optional<SlotType> value_type{};

  // Every head can pin this many tokens. Fixed heads set the room aside, before the rest is shared.
  size_t max_pinned = 0;

  // Fixed heads share equally, unless there is a profile or else `late` gives later layers more.
  std::optional<Profile> profile{};
  bool late = false;
  // How long a text the profile should suit. No head gets more slots. The default follows from the
  // budget.
  std::optional<size_t> horizon{};

  // Every head has at least the slots that it needs to hold this state whole, and has the state's
  // types unless others are given. The rest of the budget is shared as usual.
  std::optional<SavedHeads> saved{};
};

// The span of positions that the model was trained on, in whole steps, as far as slots can tell.
size_t reach_of(const Shape& shape);
// The reach that attention keeps its keys within. Learned positions end before any is out of it.
size_t key_reach_of(const Shape& shape);

// The fewest slots in which a head has room for the options' pins, and a step beside them.
size_t min_slots_for(const Policy& policy, size_t pins);
inline size_t min_slots_for(const CacheOptions& options) {
  return min_slots_for(*options.policy, options.max_pinned);
}

// What each head would take at each level of generosity. It keeps nothing for each head, so a plan
// needs no memory of its own.
class Shares {
 public:
  // A head takes no more at one level than at the next. At level 0 it takes the least that it can.
  using Level = uint32_t;
  static constexpr Level kTopLevel = 0x7f000000;

  // `options` have been checked, and have a budget or kv_bytes.
  Shares(const Shape& shape, const CacheOptions& options);

  // `head` counts through all layers.
  BankLayout at(Level level, size_t head) const;
  // The same head with another number of slots, but no more than its window needs.
  BankLayout resized(BankLayout layout, size_t slots) const;

  bool equal() const { return !options_.profile && !options_.late; }
  // Zero unless a profile is in use.
  size_t horizon() const { return options_.profile ? max_slots_ : 0; }
  const Shape& shape() const { return *shape_; }
  const CacheOptions& options() const { return options_; }

 private:
  BankLayout layout(size_t layer, size_t slots, SlotType key_type, SlotType value_type) const;
  uint64_t bytes_of_all(size_t slots, SlotType key_type, SlotType value_type) const;
  bool holds(size_t slots, SlotType key_type, SlotType value_type) const;
  size_t equal_slots(SlotType key_type, SlotType value_type) const;
  void choose_equal_types(size_t wanted_slots);
  BankLayout share_at(Level level, size_t head) const;
  BankLayout allocate_slots(size_t head, float price) const;

  const Shape* shape_;
  CacheOptions options_;  // Less whatever does not apply.
  std::optional<SlotType> given_key_type_;
  std::optional<SlotType> given_value_type_;
  size_t min_slots_;
  size_t max_slots_;
};

// The highest level of shares that fits the options, which it has checked. For a pool, those are
// the equal shares that its heads start with.
class Budget {
 public:
  // `shape` must outlive it. Code::out_of_memory means that kv_bytes is less than min_bytes().
  static Result<Budget> split(const Shape& shape, CacheOptions options);
  static Result<Budget> split(const Shape&& shape, CacheOptions options) = delete;
  // The smallest cache that these options allow, whatever their kv_bytes. They are sound.
  static uint64_t min_bytes(const Shape& shape, CacheOptions options);

  const Policy& policy() const { return *shares_.options().policy; }
  const Shares& shares() const { return shares_; }
  const PoolPlan& pool() const { return pool_; }
  bool is_pool() const { return pool_.bytes > 0; }
  // The profile that an engine needs as it runs, for a policy with guesses.
  const std::optional<Profile>& profile() const { return profile_; }

  // Slots come in whole tiles. A policy that evicts rounds down, and to within the reach; one that
  // does not rounds up, so that a text as long as the budget fits.
  BankLayout layout(size_t layer, size_t head) const {
    return layout(shares_.shape().layer(layer).first_kv_head + head);
  }
  // `head` counts through all layers.
  BankLayout layout(size_t head) const;
  size_t slots(size_t layer, size_t head) const { return layout(layer, head).slots; }
  size_t min_slots() const { return min_slots_; }
  size_t max_slots() const { return max_slots_; }
  // The most that a head can come to have.
  size_t slot_limit() const { return std::max(max_slots_, pool_.max_slots); }
  size_t mean_slots() const { return static_cast<size_t>(all_slots_ / heads_); }
  // About what that comes to once the slots of a pool are coarse, in heads that need a policy.
  size_t mean_coarse_slots() const;
  uint64_t all_slots() const { return all_slots_; }
  // All that a Cache takes from an arena.
  uint64_t bytes() const { return bytes_; }

  // Up to this many tokens, nothing is evicted or made coarse.
  size_t lossless_tokens() const { return lossless_; }
  // Hits are counted from this position on. Until then a slot holds no trace of later tokens, so a
  // conversation can go back to any point.
  size_t first_counted() const;
  // Whether every head holds its whole window, so that no policy is ever needed.
  bool holds_all_windows() const { return holds_all_windows_; }
  size_t pinnable() const { return pinnable_; }
  // Whether that state would lose no slot here, and no bits but to a type that was given.
  bool holds(const SavedHeads& saved, const CacheOptions& given) const;
  size_t reach() const { return reach_of(shares_.shape()); }

 private:
  struct Totals;

  Budget(const Shape& shape, const CacheOptions& options);
  static Result<Budget> split_fixed(const Shape& shape, const CacheOptions& options);
  static std::optional<Budget> split_pool(const Shape& shape, const CacheOptions& options);
  static std::optional<Budget> split_pool(const Shape& shape, const CacheOptions& options,
                                          std::optional<uint64_t> padded_bytes);
  void plan_pool(const CacheOptions& options);
  Totals totals_at(Shares::Level level) const;
  void fill(const Totals& room);
  void summarize(size_t mean_bound);

  Shares shares_;
  size_t heads_;
  PoolPlan pool_;
  std::optional<Profile> profile_;

  // The heads before `raised_` are one level up, and that one has what is then left.
  Shares::Level level_ = 0;
  size_t raised_ = 0;
  size_t spare_slots_ = 0;

  size_t min_slots_ = SIZE_MAX;
  size_t max_slots_ = 0;
  size_t lossless_ = SIZE_MAX;
  uint64_t all_slots_ = 0;
  uint64_t bytes_ = 0;
  size_t pinnable_ = SIZE_MAX;
  bool holds_all_windows_ = false;
};

}  // namespace shears
