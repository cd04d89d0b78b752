// The Scissorhands rule (arXiv 2305.17118): tokens that drew attention lately will draw it again.
// So each slot counts its hits, the counts decay, and a full head drops the slots with the fewest.
#include "runtime/cache/scissorhands.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "runtime/base/assert.h"
#include "runtime/cache/rivals.h"
#include "runtime/cache/summary.h"

namespace shears {
namespace {

// A query head hits a slot when it gives it more than twice an even share of its attention. A
// slot's count is its hits, each of which halves in worth every half-life.
constexpr float kHitShares = 2;
constexpr float kHalfLife = 32;
constexpr float kPooledHalfLife = 96;

float hit_threshold(const Observation& seen) {
  return kHitShares / static_cast<float>(seen.live_slots);
}

// Counts decay only once a step, so within it later hits are worth more instead.
float hit_worth(const Bank& bank, uint64_t position) {
  const auto later = static_cast<float>(position % kStep);
  return bank.has_guesses() ? std::round(std::exp2(later / kPooledHalfLife) / kCountUnit)
                            : std::exp2(later / kHalfLife);
}

void count_hits(const Kernels& kernels, const Bank& bank, const Observation& seen) {
  kernels.count_hits(seen.attention, hit_threshold(seen), hit_worth(bank, seen.position),
                     seen.counts);
}

void decay_counts(Bank& bank, bool /*evicted*/) {
  constexpr float kForgotten = 1e-30F;  // Subnormal counts would be slow.
  const float decay = std::exp2(-static_cast<float>(kStep) / kHalfLife);
  for (float& count : bank.counts()) count = count < kForgotten ? 0 : count * decay;
}

void decay_short_counts(Bank& bank, bool /*evicted*/) {
  const auto decay =
      static_cast<uint16_t>(0x1p16F * std::exp2(-static_cast<float>(kStep) / kPooledHalfLife));
  uint16_t* counts = bank.short_counts().data();
  for (const uint16_t* end = counts + bank.slots(); counts < end; counts += kTileSlots) {
    for (size_t i = 0; i < kTileSlots; ++i) {
      counts[i] = static_cast<uint16_t>(uint32_t{counts[i]} * decay >> 16);
    }
  }
}

// Counts know nothing of a token that has not been looked at lately. So in a pool a slot is also
// worth the guess of its later use, which falls with its age as attention does.
float worth_with_guess(float count, Minifloat guess, int32_t age) {
  constexpr float kGuessWeight = 100;  // Hits for each unit of attention.
  return count * (1 / kPooledHalfLife) +
         to_float(guess) * (kGuessWeight * 256) / static_cast<float>(age + 1);
}

// A full head drops 16 slots every 16 positions. It spares the attention sinks and any other pins,
// and the newest quarter of the rest. A question may vote for another quarter, which goes last.
constexpr Policy kScissorhands = {.name = "scissorhands",
                                  .sinks = kSinks,
                                  .min_recent = 10,
                                  .recent_share = 0.25F,
                                  .voted_share = 0.25F,
                                  .counts_hits = true,
                                  .dropped = one_step,
                                  .counts = one_count,
                                  .observe = count_hits,
                                  .begin_step = decay_counts};

// The guesses favour new tokens already, so fewer are spared.
constexpr Policy kPooledScissorhands = {.name = "scissorhands",
                                        .sinks = kSinks,
                                        .min_recent = 10,
                                        .recent_share = 0.125F,
                                        .voted_share = 0.25F,
                                        .guesses = true,
                                        .counts_hits = true,
                                        .dropped = one_step,
                                        .observe = count_hits,
                                        .begin_step = decay_short_counts};

// Slots go in this order: the expired, then by their counts, then the voted. The spared stay.
constexpr int32_t kExpired = Ranking::kLowest;
constexpr int32_t kSpared = INT32_MAX;
constexpr int32_t kVoted = kSpared - 1;

// The ages that far slots are given start at this, above all real ones.
constexpr int32_t kFarAge = 1 << 16;
constexpr int32_t kEndOfAges = 2 << 16;

// What its age does to the rank of a slot.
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
void advance_ring(Bank& bank, uint64_t position) {
  const auto first = static_cast<size_t>(position % bank.slots());
  for (size_t slot = first; slot < first + kStep; ++slot) {
    if (bank.is_live(slot)) bank.release(slot);
  }
}

// A head that has grown has old tokens and free slots together. Those tokens cannot wait for it to
// fill, nor can a precise one wait for its turn to become coarse.
void drop_out_of_reach(Head& head, const StepStart& step) {
  const size_t oldest = step.max_age(head) - kStep;
  if (step.position <= oldest) return;
  Head::for_each_bank(head, [&](Bank& bank, size_t first) {
    bank.live().for_each(bank.slots(), [&](size_t slot) {
      if (bank.age(slot, step.position) <= oldest) return;
      if (first + slot >= step.pinned && !bank.far().has(slot)) bank.release(slot);
    });
  });
}

constexpr Policy kPolicies[] = {kScissorhands, rivals::kPaper,   rivals::kWindow,
                                rivals::kH2o,  rivals::kKeyDiff, rivals::kNone};

}  // namespace

void Evictor::begin_step(const Kernels& kernels, Head& head, const StepStart& step) const {
  SHEARS_ASSERT(step.position % kStep == 0);
  const Policy& policy = step.policy;
  if (head.holds_its_window()) return advance_ring(head.precise, step.position);
  if (!policy.evicts()) return;

  if (head.free_slots() > 0 || head.coarse.slots() > 0) drop_out_of_reach(head, step);
  const bool full = head.precise.free_slots() < kStep;
  if (full) {
    const size_t slots = head.precise.slots();
    SHEARS_ASSERT(step.pinned <= policy.pinnable(slots));
    if (policy.score_slots != nullptr) policy.score_slots(kernels, head.precise, vectors_);
    evict(kernels, head, step, slots - policy.dropped(slots), head.coarse.slots());
  }
  if (step.marks_weak) mark_weakest(kernels, head, step);
  if (policy.begin_step == nullptr) return;
  Head::for_each_bank(head, [&](Bank& bank, size_t) { policy.begin_step(bank, full); });
}

void Evictor::evict(const Kernels& kernels, Head& head, const StepStart& step, size_t precise,
                    size_t coarse) const {
  const size_t leaving = head.precise.live_slots() - std::min(head.precise.live_slots(), precise);
  Victims victims(head, step.position);
  if (coarse == 0) {
    head.coarse.live().for_each(head.coarse.slots(),
                                [&](size_t slot) { victims.take(head.coarse, slot); });
  }
  if (leaving + head.coarse.live_slots() <= coarse) return;

  ranking_.find_ages(head, step);
  const int32_t min_age = coarse == 0 ? 0 : ranking_.age_of_oldest(kernels, head, leaving);
  rank_slots(head, step);
  for (size_t slot = 0; slot < head.precise.slots(); ++slot) {
    if (ranking_.ages[slot] >= min_age) continue;
    ranking_.ranks[slot] = kSpared;
    ranking_.ages[slot] = 0;
  }

  const Cutoff last = ranking_.cutoff(kernels, head, leaving + head.coarse.live_slots() - coarse);
  Head::for_each_bank(head, [&](Bank& bank, size_t first) {
    for (size_t slot = 0; slot < bank.slots(); ++slot) {
      if (ranking_.is_within(last, first + slot)) victims.take(bank, slot);
    }
  });
}

// The ages have been found.
void Evictor::rank_slots(const Head& head, const StepStart& step) const {
  const AgeRule by_age(head, step);
  Head::for_each_bank(head, [&](const Bank& bank, size_t first) {
    const std::span<int32_t> ranks = ranking_.ranks.subspan(first, bank.slots());
    const std::span<int32_t> ages = ranking_.ages.subspan(first, bank.slots());
    if (bank.has_guesses()) {
      const uint16_t* counts = bank.short_counts().data();
      const Minifloat* guesses = bank.guesses();
      for (size_t slot = 0; slot < ranks.size(); ++slot) {
        const float count = static_cast<float>(counts[slot]) * kCountUnit;
        ranks[slot] = Ranking::rank_of(worth_with_guess(count, guesses[slot], ages[slot]));
      }
    } else if (bank.counts().empty()) {
      std::ranges::fill(ranks, Ranking::rank_of(0));
    } else {
      std::ranges::transform(bank.counts().first(ranks.size()), ranks.begin(),
                             [](float count) { return Ranking::rank_of(count); });
    }
    bank.voted().for_each(ranks.size(), [&](size_t slot) { ranks[slot] = kVoted; });
    for (size_t slot = 0; slot < ranks.size(); ++slot) {
      ranks[slot] = by_age.rank(ranks[slot], ages[slot]);
    }
  });
}

// What queries give to the weakest quarter shows what a head would lose with fewer slots.
void Evictor::mark_weakest(const Kernels& kernels, const Head& head, const StepStart& step) const {
  ranking_.find_ages(head, step);
  rank_slots(head, step);
  const size_t count = divide_up<size_t>(head.live_slots() - step.pinned, 4);
  const Cutoff last = count == 0 ? Cutoff{-1, 0} : ranking_.cutoff(kernels, head, count);
  Head::for_each_bank(head, [&](const Bank& bank, size_t first) {
    for (size_t tile = 0; tile < bank.slots(); tile += kTileSlots) {
      unsigned mask = 0;
      for (size_t i = 0; i < kTileSlots; ++i) {
        mask |= static_cast<unsigned>(ranking_.is_within(last, first + tile + i)) << i;
      }
      *bank.weak().masks_from(tile) = static_cast<TileMask>(mask);
    }
  });
}

void observe_block(const Kernels& kernels, const Policy& policy, const Bank& bank, SlotBlock block,
                   Observation first, size_t tokens) {
  // Short counts are whole numbers, which floats add up exactly, however many positions come.
  std::array<float, kBlockSlots> widened;
  const size_t slots = bank.has_guesses() ? block.tiles * kTileSlots : 0;
  uint16_t* counts = bank.short_counts().data() + (bank.has_guesses() ? block.first : 0);
  for (size_t tile = 0; tile < slots; tile += kTileSlots) {
    for (size_t i = 0; i < kTileSlots; ++i) widened[tile + i] = counts[tile + i];
  }

  Observation seen = first;
  seen.counts = bank.has_guesses() ? widened.data() : &bank.counts()[block.first];
  for (; seen.position < first.position + tokens; seen = seen.of_next_position()) {
    policy.observe(kernels, bank, seen);
  }

  for (size_t tile = 0; tile < slots; tile += kTileSlots) {
    for (size_t i = 0; i < kTileSlots; ++i) {
      const auto count = static_cast<int32_t>(widened[tile + i]);
      counts[tile + i] = static_cast<uint16_t>(count < UINT16_MAX ? count : UINT16_MAX);
    }
  }
}

void find_hits(const Kernels& kernels, const Observation& seen, float* hits) {
  kernels.count_hits(seen.attention, hit_threshold(seen), 1, hits);
}

void add_hits(const Bank& bank, uint64_t position, std::span<const uint8_t> hits, int shift) {
  const float worth = hit_worth(bank, position);
  const auto whole_worth = static_cast<uint16_t>(worth);
  for (size_t tile = 0; tile < hits.size(); tile += kTileSlots) {
    std::array<uint16_t, kTileSlots> own;
    for (size_t i = 0; i < kTileSlots; ++i) own[i] = hits.data()[tile + i] >> shift & 0xf;
    if (bank.has_guesses()) {
      uint16_t* counts = bank.short_counts().data() + tile;
      for (size_t i = 0; i < kTileSlots; ++i) {
        const auto sum = static_cast<uint16_t>(counts[i] + own[i] * whole_worth);
        counts[i] = sum < counts[i] ? UINT16_MAX : sum;
      }
    } else {
      float* counts = bank.counts().data() + tile;
      for (size_t i = 0; i < kTileSlots; ++i) counts[i] += static_cast<float>(own[i]) * worth;
    }
  }
}

uint64_t eviction_order(const SlotRecord& record, size_t slot, const Head& head,
                        const StepStart& step) {
  const int32_t age = record.far ? kFarAge + static_cast<int32_t>(slot)
                                 : static_cast<uint16_t>(step.position - record.position);
  const float worth = step.policy.guesses
                          ? worth_with_guess(record.first_count(), record.guess(), age)
                          : record.first_count();
  const int32_t earned = record.voted ? kVoted : Ranking::rank_of(worth);
  static_assert(uint64_t{kSpared + 1U} * kEndOfAges == uint64_t{1} << kOrderBits);
  return static_cast<uint64_t>(AgeRule(head, step).rank(earned, age)) * kEndOfAges +
         (kEndOfAges - 1 - age);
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
  const auto now = static_cast<uint16_t>(step.position);
  Head::for_each_bank(head, [&](const Bank& bank, size_t first) {
    int32_t* own = &ages[first];
    const uint16_t* positions = bank.positions();
    for (size_t tile = 0; tile < bank.slots(); tile += kTileSlots) {
      for (size_t i = tile; i < tile + kTileSlots; ++i) {
        own[i] = static_cast<uint16_t>(now - positions[i]);
      }
      for (unsigned free = *bank.live().masks_from(tile) ^ 0xffffU; free != 0; free &= free - 1) {
        own[tile + std::countr_zero(free)] = 0;
      }
    }
    bank.far().for_each(bank.slots(), [&](size_t slot) {
      own[slot] = kFarAge + static_cast<int32_t>(first + slot);
    });
  });
  std::fill_n(ages.begin(), step.pinned, 0);
}

int32_t Ranking::age_of_oldest(const Kernels& kernels, const Head& head, size_t count) const {
  if (count == 0) return kEndOfAges;
  std::fill_n(ranks.begin(), head.precise.slots(), kLowest);
  return kernels.find_cutoff(ranks.data(), ages.data(), head.precise.slots(), count).age;
}

std::span<const Policy> policies() { return kPolicies; }

const Policy& pooled_policy() { return kPooledScissorhands; }

const Policy* find_policy(std::string_view name) {
  const Policy* found = std::ranges::find(kPolicies, name, &Policy::name);
  return found == std::end(kPolicies) ? nullptr : found;
}

}  // namespace shears
