// Chooses slots: the victims at the start of each step, and those that a question voted for.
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
  uint64_t position;  // A multiple of kStep.
  size_t pinned;      // The first tokens, which lie in the first slots.
  size_t reach;       // No query may meet an unpinned key from this many positions back, or more.

  bool evicts(const Head& head) const { return policy.evicts() && head.free_slots() == 0; }
  // Beyond this age, a slot that is not pinned or far would fall out of reach before the next
  // eviction, or has left the head's window.
  size_t oldest(const Head& head) const {
    return head.window() > 0 ? head.window() - 1 : reach - policy.dropped(head.slots());
  }
};

// It holds one thread's scratch, and nothing between calls.
class Evictor {
 public:
  // `reach` is zero if no question will be asked.
  Evictor(Arena& arena, size_t max_slots, size_t head_size, size_t reach);

  // Afterwards, under a policy that evicts, the head has room for a whole step.
  void begin_step(const Kernels& kernels, Head& head, const StepStart& step);

  // Replaces the head's voted slots. `attention` is the most that a question gave to each slot, as
  // far as the last that is live. A slot's vote is the best of that among its neighbours in the
  // text, because a question finds a fact's opening words and the answer needs all of them.
  void select(const Kernels& kernels, Head& head, std::span<const float> attention,
              const StepStart& step);

 private:
  void find_ages(const Head& head, const StepStart& step);
  void rank_slots(const Head& head, const StepStart& step);
  void rank_votes(const Head& head, std::span<const float> attention, const StepStart& step);
  bool is_within(Cutoff cutoff, size_t slot) const;

  std::span<int32_t> ranks_;  // The lowest go first.
  std::span<int32_t> ages_;   // No two that matter are equal.
  std::span<float> vectors_;  // For Policy::appraise.
  std::span<float> line_;     // Attention in the order of the text.
};

}  // namespace shears
