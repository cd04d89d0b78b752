// The Scissorhands rule (arXiv 2305.17118): tokens that drew attention lately will draw it again.
// So each slot counts its hits, the counts decay, and a full head drops the slots with the fewest.
#include "runtime/cache/scissorhands.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "runtime/base/assert.h"
#include "runtime/cache/rivals.h"

namespace shears {
namespace {

// A query head hits a slot when it gives it more than twice an even share of its attention. A
// slot's count is its hits, each of which halves in worth every kHalfLife positions.
constexpr float kHitShares = 2;
constexpr float kHalfLife = 32;

void count_hits(const Kernels& kernels, Head& head, const Observation& seen) {
  // Counts decay only once a step, so within it later hits are worth more instead.
  const float worth = std::exp2(static_cast<float>(seen.position % kStep) / kHalfLife);
  const float threshold = kHitShares / static_cast<float>(seen.live_slots);
  kernels.count_hits(seen.attention, threshold, worth, &head.counts()[seen.first_slot]);
}

void decay_counts(Head& head, bool /*evicted*/) {
  constexpr float kForgotten = 1e-30F;  // Subnormal counts would be slow.
  const float decay = std::exp2(-static_cast<float>(kStep) / kHalfLife);
  for (float& count : head.counts()) count = count < kForgotten ? 0 : count * decay;
}

// A full head drops 16 slots every 16 positions. It spares the attention sinks and any other pins,
// and the newest quarter of the rest. A question may vote for another quarter, which goes last.
constexpr Policy kScissorhands = {.name = "scissorhands",
                                  .sinks = kSinks,
                                  .min_recent = 10,
                                  .recent_share = 0.25F,
                                  .voted_share = 0.25F,
                                  .dropped = one_step,
                                  .counts = one_count,
                                  .observe = count_hits,
                                  .begin_step = decay_counts};

// Slots go in this order: the expired, then by their counts, then the voted. The spared stay.
constexpr int32_t kExpired = Ranking::kLowest;
constexpr int32_t kSpared = INT32_MAX;
constexpr int32_t kVoted = kSpared - 1;

// The ages that far slots and free ones are given start at these, above all real ones.
constexpr int32_t kFarAge = 1 << 16;
constexpr int32_t kFreeAge = 2 << 16;

// What its age does to the rank of a slot that is not pinned.
class AgeRule {
 public:
  AgeRule(const Head& head, const StepStart& step) {
    const Policy& policy = step.policy;
    const auto unpinned = static_cast<float>(head.slots() - step.pinned);
    recent_ = static_cast<int32_t>(
        std::max(policy.min_recent, static_cast<size_t>(policy.recent_share * unpinned)));
    oldest_ = static_cast<int32_t>(head.window() ? *head.window() - 1
                                                 : step.reach - policy.dropped(head.slots()));
  }

  int32_t rank(int32_t earned, int32_t age) const {
    const int32_t unless_expired = age <= recent_ ? kSpared : earned;
    return age > oldest_ && age < kFarAge ? kExpired : unless_expired;
  }

 private:
  int32_t recent_;
  // An older slot has left the head's window, or would fall out of reach before the next eviction.
  int32_t oldest_;
};

// A ring frees the tile that the step will write.
void advance_ring(Head& head, uint64_t position) {
  const auto first = static_cast<size_t>(position % head.slots());
  for (size_t slot = first; slot < first + kStep; ++slot) {
    if (head.is_live(slot)) head.release(slot);
  }
}

// A head that was loaded from a smaller one has old tokens and free slots together. Those tokens
// cannot wait for it to fill.
void drop_out_of_reach(Head& head, const StepStart& step) {
  const size_t oldest = step.max_age(head) - kStep;
  if (step.position <= oldest) return;
  head.live().for_each(head.slots(), [&](size_t slot) {
    const bool ages = slot >= step.pinned && !head.far().has(slot);
    if (ages && head.age(slot, step.position) > oldest) head.release(slot);
  });
}

constexpr Policy kPolicies[] = {kScissorhands, rivals::kPaper,   rivals::kWindow,
                                rivals::kH2o,  rivals::kKeyDiff, rivals::kNone};

}  // namespace

void Evictor::begin_step(const Kernels& kernels, Head& head, const StepStart& step) const {
  SHEARS_ASSERT(step.position % kStep == 0);
  if (head.holds_its_window()) return advance_ring(head, step.position);
  if (!step.policy.evicts()) return;

  if (head.free_slots() > 0) drop_out_of_reach(head, step);
  const bool full = head.free_slots() < kStep;
  if (full) evict(kernels, head, step);
  if (step.policy.begin_step != nullptr) step.policy.begin_step(head, full);
  SHEARS_ASSERT(head.free_slots() >= kStep);
}

void Evictor::evict(const Kernels& kernels, Head& head, const StepStart& step) const {
  const Policy& policy = step.policy;
  SHEARS_ASSERT(step.pinned <= policy.pinnable(head.slots()));
  if (policy.score_slots != nullptr) policy.score_slots(kernels, head, vectors_);
  ranking_.find_ages(head, step);
  const std::span<int32_t> ranks = ranking_.ranks.first(head.slots());
  const std::span<int32_t> ages = ranking_.ages;

  if (head.counts().empty()) {
    std::ranges::fill(ranks, Ranking::rank_of(0));
  } else {
    std::ranges::transform(head.counts().first(ranks.size()), ranks.begin(),
                           [](float count) { return Ranking::rank_of(count); });
  }
  head.voted().for_each(ranks.size(), [&](size_t slot) { ranks[slot] = kVoted; });
  const AgeRule by_age(head, step);
  for (size_t slot = 0; slot < ranks.size(); ++slot)
    ranks[slot] = by_age.rank(ranks[slot], ages[slot]);
  std::fill_n(ranks.begin(), step.pinned, kSpared);

  // The few slots that may be free already stand first among those to free.
  for (size_t slot = 0; head.free_slots() > 0 && slot < ranks.size(); ++slot) {
    if (head.is_live(slot)) continue;
    ranks[slot] = kExpired;
    ages[slot] = kFreeAge + static_cast<int32_t>(slot);
  }

  const Cutoff last = ranking_.cutoff(kernels, head, policy.dropped(head.slots()));
  for (size_t slot = step.pinned; slot < head.slots(); ++slot) {
    if (ranking_.is_within(last, slot) && head.is_live(slot)) head.release(slot);
  }
}

uint64_t eviction_order(const SlotRecord& record, size_t slot, const Head& head,
                        const StepStart& step) {
  const int32_t age = record.far ? kFarAge + static_cast<int32_t>(slot)
                                 : static_cast<uint16_t>(step.position - record.position);
  const int32_t earned = record.voted ? kVoted : Ranking::rank_of(record.first_count());
  static_assert(uint64_t{kSpared + 1U} * kFreeAge == uint64_t{1} << kOrderBits);
  return static_cast<uint64_t>(AgeRule(head, step).rank(earned, age)) * kFreeAge +
         (kFreeAge - 1 - age);
}

// The bits of floats that are not negative are in the same order as they are. It is all in
// integers, so that loops over it compile to vector code.
int32_t Ranking::rank_of(float count) {
  constexpr auto kInfinity = std::bit_cast<int32_t>(std::numeric_limits<float>::infinity());
  const auto bits = std::bit_cast<int32_t>(count);
  return kLowest + 1 + (bits > 0 && bits <= kInfinity ? bits : 0);
}

void Ranking::find_ages(const Head& head, const StepStart& step) const {
  SHEARS_ASSERT(head.slots() <= ages.size());
  const std::span<int32_t> own = ages.first(head.slots());
  for (size_t slot = 0; slot < own.size(); ++slot) {
    own[slot] = static_cast<int32_t>(head.age(slot, step.position));
  }
  head.far().for_each(own.size(),
                      [&](size_t slot) { own[slot] = kFarAge + static_cast<int32_t>(slot); });
  std::fill_n(own.begin(), step.pinned, 0);
}

std::span<const Policy> policies() { return kPolicies; }

const Policy* find_policy(std::string_view name) {
  const Policy* found = std::ranges::find(kPolicies, name, &Policy::name);
  return found == std::end(kPolicies) ? nullptr : found;
}

}  // namespace shears
