#include "runtime/cache/policy.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace shears {
namespace {

size_t one_step(size_t /*slots*/) { return kStep; }

size_t one_count(size_t /*slots*/) { return 1; }

// A query head hits a slot when it gives it more than twice an even share of its attention. A
// slot's count is its hits, each of which halves in worth every kHalfLife positions.
namespace scissorhands {

constexpr float kHitShares = 2;
constexpr float kHalfLife = 32;

void observe(const Kernels& kernels, Head& head, const Observation& seen) {
  // Counts decay only once a step, so within it later hits are worth more instead.
  const float worth = std::exp2(static_cast<float>(seen.position % kStep) / kHalfLife);
  const float threshold = kHitShares / static_cast<float>(seen.live_slots);
  kernels.count_hits(seen.attention, threshold, worth, &head.counts()[seen.first_slot]);
}

void begin_step(Head& head, bool /*evicted*/) {
  constexpr float kForgotten = 1e-30F;  // Subnormal counts would be slow.
  const float decay = std::exp2(-static_cast<float>(kStep) / kHalfLife);
  for (float& count : head.counts()) count = count < kForgotten ? 0 : count * decay;
}

}  // namespace scissorhands

// Algorithms 1 and 2 of arXiv 2305.17118: half of a full head goes at once, by its hits above 1/t
// from the last kHistory queries. When evictions will come is known, so in place of that history
// a slot has one count for each coming eviction that can look back to the present.
namespace paper {

constexpr size_t kHistory = 400;
static_assert(divide_up(kHistory, kStep) <= kMaxCounts);

size_t dropped(size_t slots) { return slots / 2 / kStep * kStep; }

size_t counts(size_t slots) { return divide_up(kHistory, dropped(slots)); }

void observe(const Kernels& kernels, Head& head, const Observation& seen) {
  const float threshold = 1 / static_cast<float>(seen.position + 1);
  size_t first = seen.first_slot;
  for (size_t wait = head.slots() - seen.live_slots; wait < kHistory;
       wait += dropped(head.slots()), first += head.slots()) {
    kernels.count_hits(seen.attention, threshold, 1, &head.counts()[first]);
  }
}

void begin_step(Head& head, bool evicted) {
  if (!evicted) return;
  const std::span<float> all = head.counts();
  std::ranges::copy(all.subspan(head.slots()), all.begin());
  std::ranges::fill(all.last(head.slots()), 0.0F);
}

}  // namespace paper

// H2O (arXiv 2306.14048): a slot's count is all the attention that it ever got.
namespace h2o {

void observe(const Kernels& kernels, Head& head, const Observation& seen) {
  kernels.sum_attention(seen.attention, &head.counts()[seen.first_slot]);
}

}  // namespace h2o

// KeyDiff (arXiv 2504.15364): a slot counts for more the further its key points from the mean
// direction of the head's keys. It never looks at attention.
namespace keydiff {

using Lanes = std::array<float, kTileSlots>;

// Leaves the tile's keys in `keys`, as [channel][slot], each of length one.
void read_directions(const Kernels& kernels, const Head& head, size_t tile, std::span<float> keys) {
  kernels.slots_of(head.key_type()).read_keys(head.keys(), tile, keys.data());
  Lanes factors{};
  for (size_t i = 0; i < keys.size(); i += kTileSlots) {
    for (size_t s = 0; s < kTileSlots; ++s) factors[s] += keys[i + s] * keys[i + s];
  }
  for (float& factor : factors) factor = 1 / std::sqrt(factor + kMinMagnitude);
  for (size_t i = 0; i < keys.size(); i += kTileSlots) {
    for (size_t s = 0; s < kTileSlots; ++s) keys[i + s] *= factors[s];
  }
}

void appraise(const Kernels& kernels, Head& head, std::span<float> scratch) {
  const std::span<float> mean = scratch.first(head.keys().head_size);
  const std::span<float> keys = scratch.subspan(mean.size());
  const size_t tiles = head.slots() / kTileSlots;
  std::ranges::fill(mean, 0.0F);
  for (size_t tile = 0; tile < tiles; ++tile) {
    read_directions(kernels, head, tile, keys);
    for (size_t i = 0; i < mean.size(); ++i) {
      const auto channel = keys.subspan(i * kTileSlots, kTileSlots);
      mean[i] += std::reduce(channel.begin(), channel.end()) / static_cast<float>(head.slots());
    }
  }
  for (size_t tile = 0; tile < tiles; ++tile) {
    read_directions(kernels, head, tile, keys);
    Lanes dots{};
    for (size_t i = 0; i < mean.size(); ++i) {
      for (size_t s = 0; s < kTileSlots; ++s) dots[s] += mean[i] * keys[i * kTileSlots + s];
    }
    for (size_t s = 0; s < kTileSlots; ++s) head.counts()[tile * kTileSlots + s] = 1 - dots[s];
  }
}

}  // namespace keydiff

// Models park their spare attention on the first tokens, and fail when those go.
constexpr size_t kSinks = 4;

constexpr Policy kPolicies[] = {
    {.name = "scissorhands",
     .pinned = kSinks,
     .min_recent = 10,
     .recent_share = 0.25F,
     .voted_share = 0.25F,
     .dropped = one_step,
     .counts = one_count,
     .observe = scissorhands::observe,
     .begin_step = scissorhands::begin_step},
    {.name = "paper",
     .min_recent = 10,
     .dropped = paper::dropped,
     .counts = paper::counts,
     .observe = paper::observe,
     .begin_step = paper::begin_step},
    {.name = "window", .pinned = kSinks, .dropped = one_step},
    {.name = "h2o",
     .pinned = kSinks,
     .recent_share = 0.75F,
     .dropped = one_step,
     .counts = one_count,
     .observe = h2o::observe},
    {.name = "keydiff",
     .pinned = kSinks,
     .recent_share = 0.75F,
     .dropped = one_step,
     .counts = one_count,
     .appraise = keydiff::appraise},
    {.name = "none"},
};

}  // namespace

std::span<const Policy> policies() { return kPolicies; }

const Policy* find_policy(std::string_view name) {
  const Policy* found = std::ranges::find(kPolicies, name, &Policy::name);
  return found == std::end(kPolicies) ? nullptr : found;
}

}  // namespace shears
