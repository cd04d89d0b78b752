// Eviction: frees slots of a head at the start of each step. scissorhands.cpp has the rule.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/kernels.h"
#include "runtime/base/arena.h"
#include "runtime/cache/head.h"
#include "runtime/cache/policy.h"

namespace shears {

// Where a conversation stands as a step begins.
struct StepStart {
  const Policy& policy;
  uint64_t position;
  size_t pinned;  // The first slots, which are never evicted.
  size_t reach;   // No query may meet an unpinned key from this many positions back, or more.

  // No slot that is neither pinned nor far is older by the end of a step.
  size_t max_age(const Head& head) const { return head.window() ? limits::kReach : reach; }
};

// Puts a head's slots in order: by lowest rank, and then by greatest age. It holds one thread's
// scratch, and nothing between two uses.
class Ranking {
 public:
  static constexpr int32_t kLowest = 0;
  // A rank above kLowest that grows with a count. NaN counts as zero.
  static int32_t rank_of(float count);

  Ranking(Arena& arena, size_t max_slots)
      : ranks(arena.take<int32_t>(max_slots)), ages(arena.take<int32_t>(max_slots)) {}

  // Far slots count as older than any other, and pins as newer.
  void find_ages(const Head& head, const StepStart& step) const;
  // The last of the first `count` slots in the order.
  Cutoff cutoff(const Kernels& kernels, const Head& head, size_t count) const {
    return kernels.find_cutoff(ranks.data(), ages.data(), head.slots(), count);
  }
  bool is_within(Cutoff last, size_t slot) const {
    return ranks[slot] <= last.rank && (ranks[slot] < last.rank || ages[slot] >= last.age);
  }

  std::span<int32_t> ranks;
  std::span<int32_t> ages;  // No two that matter are equal.
};

// Where a slot that is not pinned would stand in the order of eviction, were it in `head`. The
// lowest go first, and no two slots of a head are equal.
inline constexpr size_t kOrderBits = 48;
uint64_t eviction_order(const SlotRecord& record, size_t slot, const Head& head,
                        const StepStart& step);

// It holds one thread's scratch, and nothing between calls.
class Evictor {
 public:
  Evictor(Arena& arena, size_t max_slots, size_t head_size)
      : ranking_(arena, max_slots), vectors_(arena.take<float>((kTileSlots + 1) * head_size)) {}

  // Afterwards, under a policy that evicts, the head has room for a whole step.
  void begin_step(const Kernels& kernels, Head& head, const StepStart& step) const;

  // Others may use these between two calls.
  const Ranking& ranking() const { return ranking_; }
  std::span<float> vectors() const { return vectors_; }

 private:
  void evict(const Kernels& kernels, Head& head, const StepStart& step) const;

  Ranking ranking_;
  std::span<float> vectors_;  // [kTileSlots + 1][head_size], for Policy::score_slots.
};

}  // namespace shears
