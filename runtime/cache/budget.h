// A cache's options, checked and turned into slots and types for each head.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/base/status.h"
#include "runtime/cache/head.h"
#include "runtime/cache/options.h"
#include "runtime/cache/shares.h"
#include "runtime/model/shape.h"

namespace shears {

class Budget {
 public:
  // Code::out_of_memory means that kv_bytes is less than min_bytes().
  static Result<Budget> split(const Shape& shape, CacheOptions options);
  // The smallest cache that these options allow, whatever their kv_bytes. They are sound.
  static uint64_t min_bytes(const Shape& shape, CacheOptions options);

  const Policy& policy() const { return *shares_.options().policy; }
  const Shares& shares() const { return shares_; }

  // Slots come in whole tiles. A policy that evicts rounds down, and to within the reach; one that
  // does not rounds up, so that a text as long as the budget fits.
  HeadLayout layout(size_t layer, size_t head) const { return layout(layer * kv_heads_ + head); }
  size_t slots(size_t layer, size_t head) const { return layout(layer, head).slots; }
  size_t min_slots() const { return min_slots_; }
  size_t max_slots() const { return max_slots_; }
  size_t mean_slots() const { return static_cast<size_t>(all_slots_ / heads_); }
  uint64_t all_slots() const { return all_slots_; }
  // All that a Cache takes from an arena.
  uint64_t bytes() const { return bytes_; }

  // Up to this many tokens, nothing is evicted.
  size_t lossless_tokens() const { return lossless_; }
  // Whether every head holds its whole window, so that no policy is ever needed.
  bool holds_all_windows() const { return holds_all_windows_; }
  size_t pinnable() const { return pinnable_; }
  size_t reach() const { return reach_; }

 private:
  struct Totals;

  Budget(const Shape& shape, const CacheOptions& options);
  HeadLayout layout(size_t head) const;
  Totals totals_at(Shares::Level level) const;
  void fill(const Totals& room);
  void summarize(size_t mean_bound);

  Shares shares_;
  size_t heads_;
  size_t kv_heads_;
  size_t reach_;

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
