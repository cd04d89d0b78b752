// The policies to compare with. They evict as scissorhands.cpp does, by counts of their own.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "runtime/cache/policy.h"

namespace shears::rivals {

// Algorithms 1 and 2 of arXiv 2305.17118: half of a full head goes at once, by its hits above 1/t
// from the last kHistory queries. When evictions will come is known, so in place of that history
// a slot has one count for each coming eviction that can look back to the present.
namespace paper {

inline constexpr size_t kHistory = 400;
static_assert(divide_up(kHistory, kStep) <= kMaxCounts);

inline size_t dropped(size_t slots) { return slots / 2 / kStep * kStep; }

inline size_t counts(size_t slots) { return divide_up(kHistory, dropped(slots)); }

inline void observe(const Kernels& kernels, const Bank& bank, const Observation& seen) {
  const float threshold = 1 / static_cast<float>(seen.position + 1);
  size_t first = 0;
  for (size_t wait = bank.slots() - seen.live_slots; wait < kHistory;
       wait += dropped(bank.slots()), first += bank.slots()) {
    kernels.count_hits(seen.attention, threshold, 1, seen.counts + first);
  }
}

inline void begin_step(Bank& bank, bool evicted) {
  if (!evicted) return;
  const std::span<float> all = bank.counts();
  std::ranges::copy(all.subspan(bank.slots()), all.begin());
  std::ranges::fill(all.last(bank.slots()), 0.0F);
}

}  // namespace paper

// H2O (arXiv 2306.14048): a slot's count is all the attention that it ever got.
namespace h2o {

inline void observe(const Kernels& kernels, const Bank& /*bank*/, const Observation& seen) {
  kernels.sum_attention(seen.attention, seen.counts);
}

}  // namespace h2o

// KeyDiff (arXiv 2504.15364): a slot counts for more the further its key points from the mean
// direction of the head's keys. It never looks at attention.
namespace keydiff {

using Lanes = std::array<float, kTileSlots>;

// Leaves the tile's keys in `keys`, as [channel][slot], each of length one.
inline void read_directions(const Kernels& kernels, const Bank& bank, size_t tile,
                            std::span<float> keys) {
  kernels.slots_of(bank.key_type()).read_keys(bank.keys(), tile, keys.data());
  Lanes factors{};
  for (size_t i = 0; i < keys.size(); i += kTileSlots) {
    for (size_t s = 0; s < kTileSlots; ++s) factors[s] += keys[i + s] * keys[i + s];
  }
  for (float& factor : factors) factor = 1 / std::sqrt(factor + kMinMagnitude);
  for (size_t i = 0; i < keys.size(); i += kTileSlots) {
    for (size_t s = 0; s < kTileSlots; ++s) keys[i + s] *= factors[s];
  }
}

inline void score_slots(const Kernels& kernels, Bank& bank, std::span<float> scratch) {
  const std::span<float> mean = scratch.first(bank.head_size());
  const std::span<float> keys = scratch.subspan(mean.size());
  const size_t tiles = bank.slots() / kTileSlots;
  std::ranges::fill(mean, 0.0F);
  for (size_t tile = 0; tile < tiles; ++tile) {
    read_directions(kernels, bank, tile, keys);
    for (size_t i = 0; i < mean.size(); ++i) {
      const auto channel = keys.subspan(i * kTileSlots, kTileSlots);
      mean[i] += std::reduce(channel.begin(), channel.end()) / static_cast<float>(bank.slots());
    }
  }
  for (size_t tile = 0; tile < tiles; ++tile) {
    read_directions(kernels, bank, tile, keys);
    Lanes dots{};
    for (size_t i = 0; i < mean.size(); ++i) {
      for (size_t s = 0; s < kTileSlots; ++s) dots[s] += mean[i] * keys[i * kTileSlots + s];
    }
    for (size_t s = 0; s < kTileSlots; ++s) bank.counts()[tile * kTileSlots + s] = 1 - dots[s];
  }
}

}  // namespace keydiff

inline constexpr Policy kPaper = {.name = "paper",
                                  .min_recent = 10,
                                  .dropped = paper::dropped,
                                  .counts = paper::counts,
                                  .observe = paper::observe,
                                  .begin_step = paper::begin_step};

inline constexpr Policy kWindow = {.name = "window", .sinks = kSinks, .dropped = one_step};

inline constexpr Policy kH2o = {.name = "h2o",
                                .sinks = kSinks,
                                .recent_share = 0.75F,
                                .dropped = one_step,
                                .counts = one_count,
                                .observe = h2o::observe};

inline constexpr Policy kKeyDiff = {.name = "keydiff",
                                    .sinks = kSinks,
                                    .recent_share = 0.75F,
                                    .dropped = one_step,
                                    .counts = one_count,
                                    .score_slots = keydiff::score_slots};

inline constexpr Policy kNone = {.name = "none"};

}  // namespace shears::rivals
