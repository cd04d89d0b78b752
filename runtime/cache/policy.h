// The eviction policies, as a table. Each says what a slot is worth; scissorhands.cpp does the
// rest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/kernels.h"
#include "runtime/cache/bank.h"

namespace shears {

// What one position's queries made of one block of a bank.
struct Observation {
  // Its rows of attention follow these.
  Observation of_next_position() const {
    return {position + 1,
            live_slots + 1,
            counts,
            {attention.weights + attention.rows * kBlockSlots, attention.shares + attention.rows,
             attention.rows, attention.tiles}};
  }

  uint64_t position;
  size_t live_slots;  // In the whole head, this position's own included.
  float* counts;      // Those of the block's first slot.
  BlockAttention attention;
};

// A full head frees `dropped` slots at the start of a step: those with the lowest first count, the
// oldest of equals first, sparing the pinned and the recent.
struct Policy {
  std::string_view name;
  size_t sinks = 0;        // The first tokens, which it keeps without being asked.
  size_t min_recent = 0;   // The newest tokens are spared: at least this many,
  float recent_share = 0;  // and this share of the slots that are not pinned.
  float voted_share = 0;   // The share of those that a question may choose. They go last.

  // Whether each slot also has a guess of its later use, and a short count in place of floats.
  bool guesses = false;

  // Whether `observe` only counts hits, so that add_hits() can do that later.
  bool counts_hits = false;

  // Any of these may be null. A policy without `dropped` never evicts.
  size_t (*dropped)(size_t slots) = nullptr;  // A multiple of kStep.
  size_t (*counts)(size_t slots) = nullptr;   // For each slot.
  void (*observe)(const Kernels& kernels, const Bank& bank, const Observation& seen) = nullptr;
  // Sets the first count just before an eviction. `scratch` has kTileSlots + 1 vectors of a head.
  void (*score_slots)(const Kernels& kernels, Bank& bank, std::span<float> scratch) = nullptr;
  void (*begin_step)(Bank& bank, bool evicted) = nullptr;

  bool evicts() const { return dropped != nullptr; }
  // The most tokens that a head of `slots` can pin and still go on.
  size_t pinnable(size_t slots) const {
    return evicts() ? slots - dropped(slots) - min_recent : slots;
  }
};

// Models park their spare attention on the first tokens, and fail when those go.
inline constexpr size_t kSinks = 4;

// The guess for every token of a model that has no learned ones.
inline constexpr Minifloat kPlainGuess = to_minifloat(3e-5F);

// What most policies drop at once, and keep for a slot.
constexpr size_t one_step(size_t /*slots*/) { return kStep; }
constexpr size_t one_count(size_t /*slots*/) { return 1; }

// The first is the default.
std::span<const Policy> policies();

// The default as the heads of a pool run it, with guesses beside its counts.
const Policy& pooled_policy();

// Null if there is none of that name.
const Policy* find_policy(std::string_view name);

}  // namespace shears
