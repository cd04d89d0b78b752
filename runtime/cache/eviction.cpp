#include "runtime/cache/eviction.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace shears {
namespace {

constexpr int32_t kExpired = 0;
constexpr int32_t kSpared = INT32_MAX;
constexpr int32_t kVoted = kSpared - 1;

// Far slots count as older than any other.
constexpr int32_t kFarAge = 1 << 16;

// How many positions each way a vote reaches.
constexpr size_t kVoteSpread = 7;

// The bits of floats that are not negative are in the same order as they are. NaN counts as zero.
// It is all in integers, so that loops over it compile to vector code.
int32_t rank_of(float count) {
  constexpr auto kInfinity = std::bit_cast<int32_t>(std::numeric_limits<float>::infinity());
  const auto bits = std::bit_cast<int32_t>(count);
  return kExpired + 1 + (bits > 0 && bits <= kInfinity ? bits : 0);
}

}  // namespace

Evictor::Evictor(Arena& arena, size_t max_slots, size_t head_size, size_t reach)
    : ranks_(arena.take<int32_t>(max_slots)),
      ages_(arena.take<int32_t>(max_slots)),
      vectors_(arena.take<float>((kTileSlots + 1) * head_size)),
      line_(arena.take<float>(reach == 0 ? 0 : 2 * reach + 3 * kVoteSpread + 1)) {}

void Evictor::begin_step(const Kernels& kernels, Head& head, const StepStart& step) {
  if (head.holds_its_window()) {
    if (head.free_slots() > 0) return;
    const auto first = static_cast<size_t>(step.position % head.slots());
    for (size_t slot = first; slot < first + kStep; ++slot) head.release(slot);
    return;
  }
  const Policy& policy = step.policy;
  const bool evict = step.evicts(head);
  if (evict) {
    if (policy.appraise != nullptr) policy.appraise(kernels, head, vectors_);
    find_ages(head, step);
    rank_slots(head, step);
    const Cutoff last = kernels.find_cutoff(ranks_.data(), ages_.data(), head.slots(),
                                            policy.dropped(head.slots()));
    for (size_t slot = step.pinned; slot < head.slots(); ++slot) {
      if (is_within(last, slot)) head.release(slot);
    }
  }
  if (policy.begin_step != nullptr) policy.begin_step(head, evict);
}

void Evictor::rank_slots(const Head& head, const StepStart& step) {
  const Policy& policy = step.policy;
  const auto unpinned = static_cast<float>(head.slots() - step.pinned);
  const auto recent = static_cast<int32_t>(
      std::max(policy.min_recent, static_cast<size_t>(policy.recent_share * unpinned)));
  const auto oldest = static_cast<int32_t>(step.oldest(head));
  const std::span<int32_t> ranks = ranks_.first(head.slots());

  if (head.counts().empty()) {
    std::ranges::fill(ranks, rank_of(0));
  } else {
    std::ranges::transform(head.counts().first(ranks.size()), ranks.begin(), rank_of);
  }
  head.voted().for_each(ranks.size(), [&](size_t slot) { ranks[slot] = kVoted; });
  for (size_t slot = 0; slot < ranks.size(); ++slot) {
    const int32_t age = ages_[slot];
    const int32_t rank = age <= recent ? kSpared : ranks[slot];
    ranks[slot] = age > oldest && age < kFarAge ? kExpired : rank;
  }
  std::fill_n(ranks.begin(), step.pinned, kSpared);
}

void Evictor::find_ages(const Head& head, const StepStart& step) {
  const std::span<int32_t> ages = ages_.first(head.slots());
  for (size_t slot = 0; slot < ages.size(); ++slot) {
    ages[slot] = static_cast<int32_t>(head.age(slot, step.position));
  }
  head.far().for_each(ages.size(),
                      [&](size_t slot) { ages[slot] = kFarAge + static_cast<int32_t>(slot); });
  std::fill_n(ages.begin(), step.pinned, 0);
}

void Evictor::select(const Kernels& kernels, Head& head, std::span<const float> attention,
                     const StepStart& step) {
  find_ages(head, step);
  rank_votes(head, attention, step);
  const auto unpinned = static_cast<float>(head.slots() - step.pinned);
  const auto seats = static_cast<size_t>(step.policy.voted_share * unpinned);
  const Cutoff last_loser =
      kernels.find_cutoff(ranks_.data(), ages_.data(), head.slots(), head.slots() - seats);
  for (size_t slot = 0; slot < head.slots(); ++slot) {
    head.voted().set(slot, ranks_[slot] != kExpired && !is_within(last_loser, slot));
  }
}

void Evictor::rank_votes(const Head& head, std::span<const float> attention,
                         const StepStart& step) {
  // Slots lie on the line by age, and far ones beyond them by position.
  const auto place_of = [&](size_t slot) {
    return head.far().has(slot) ? step.reach + 2 * kVoteSpread + 1 + head.position(slot)
                                : kVoteSpread + static_cast<size_t>(ages_[slot]);
  };
  const auto for_each_candidate = [&](auto visit) {
    for (size_t slot = step.pinned; slot < attention.size(); ++slot) {
      if (head.is_live(slot)) visit(slot, place_of(slot));
    }
  };
  const auto around = [&](size_t place) {
    return line_.subspan(place - kVoteSpread, 2 * kVoteSpread + 1);
  };
  for_each_candidate([&](size_t, size_t place) { std::ranges::fill(around(place), 0.0F); });
  for_each_candidate(
      [&](size_t slot, size_t place) { line_[place] = std::max(line_[place], attention[slot]); });
  std::fill_n(ranks_.begin(), head.slots(), kExpired);
  for_each_candidate(
      [&](size_t slot, size_t place) { ranks_[slot] = rank_of(std::ranges::max(around(place))); });
}

bool Evictor::is_within(Cutoff cutoff, size_t slot) const {
  return ranks_[slot] <= cutoff.rank && (ranks_[slot] < cutoff.rank || ages_[slot] >= cutoff.age);
}

}  // namespace shears
