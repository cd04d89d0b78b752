// Eviction: frees slots of a head at the start of each step. scissorhands.cpp has the rule.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/kernels.h"
#include "runtime/base/arena.h"
#include "runtime/cache/bank.h"
#include "runtime/cache/policy.h"
#include "runtime/cache/record.h"

namespace shears {

// Where a conversation stands as a step begins.
struct StepStart {
  const Policy& policy;
  uint64_t position;
  size_t pinned;  // The first slots, which are never evicted.
  size_t reach;   // No query may meet an unpinned key from this many positions back, or more.
  bool marks_weak = false;  // Whether the head keeps track of its weakest slots by now.

  // No slot that is neither pinned nor far is older by the end of a step.
  size_t max_age(const Head& head) const { return head.window() ? limits::kReach : reach; }
};

// Puts a head's slots in order: by lowest rank, and then by greatest age. The slots of its coarse
// bank are numbered after the precise ones. It holds one thread's scratch, and nothing between two
// uses.
class Ranking {
 public:
  static constexpr int32_t kLowest = 0;
  // A rank above kLowest that grows with a count. NaN counts as zero.
  static int32_t rank_of(float count);

  Ranking(Arena& arena, size_t max_slots)
      : ranks(arena.take<int32_t>(max_slots)), ages(arena.take<int32_t>(max_slots)) {}

  // Far slots count as older than any other, and pins and free slots as newer.
  void find_ages(const Head& head, const StepStart& step) const;
  // The last of the first `count` slots in the order.
  Cutoff cutoff(const Kernels& kernels, const Head& head, size_t count) const {
    return kernels.find_cutoff(ranks.data(), ages.data(), head.slots(), count);
  }
  bool is_within(Cutoff last, size_t slot) const {
    return ranks[slot] <= last.rank && (ranks[slot] < last.rank || ages[slot] >= last.age);
  }

  // After find_ages(), the age of the newest of the precise bank's `count` oldest slots.
  int32_t age_of_oldest(const Kernels& kernels, const Head& head, size_t count) const;

  std::span<int32_t> ranks;
  std::span<int32_t> ages;  // No two that matter are equal.
};

// Where a slot that is not pinned would stand in the order of eviction, were it in `head`. The
// lowest go first, and no two slots of a head are equal.
inline constexpr size_t kOrderBits = 48;
uint64_t eviction_order(const SlotRecord& record, size_t slot, const Head& head,
                        const StepStart& step);

// Shows a policy what `tokens` positions, from that of `first`, made of a block of a bank. The rows
// of its attention are those of the first position, and the others' follow.
void observe_block(const Kernels& kernels, const Policy& policy, const Bank& bank, SlotBlock block,
                   Observation first, size_t tokens);

// The same in two halves, for one position under a policy that counts hits. The first adds each
// slot's hits to `hits`. The second takes those of a bank's first slots, in the four bits from
// `shift`.
void find_hits(const Kernels& kernels, const Observation& seen, float* hits);
void add_hits(const Bank& bank, uint64_t position, std::span<const uint8_t> hits, int shift);

// It holds one thread's scratch, and nothing between calls.
class Evictor {
 public:
  Evictor(Arena& arena, size_t max_slots, size_t head_size)
      : ranking_(arena, max_slots), vectors_(arena.take<float>((kTileSlots + 1) * head_size)) {}

  // Afterwards, under a policy that evicts, the head has room for a whole step. If it has a coarse
  // bank, precise slots may have to move there first.
  void begin_step(const Kernels& kernels, Head& head, const StepStart& step) const;

  // Evicts until the head's newest `precise` slots and its pins among them, and `coarse` others,
  // are all that is left. With no room for coarse ones, it chooses among all that are precise.
  void evict(const Kernels& kernels, Head& head, const StepStart& step, size_t precise,
             size_t coarse) const;

  // Others may use these between two calls.
  const Ranking& ranking() const { return ranking_; }
  std::span<float> vectors() const { return vectors_; }

 private:
  void rank_slots(const Head& head, const StepStart& step) const;
  void mark_weakest(const Kernels& kernels, const Head& head, const StepStart& step) const;

  Ranking ranking_;
  std::span<float> vectors_;  // [kTileSlots + 1][head_size], for Policy::score_slots.
};

}  // namespace shears
