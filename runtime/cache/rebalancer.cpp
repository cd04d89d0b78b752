#include "runtime/cache/rebalancer.h"

#include <algorithm>
#include <cmath>

namespace shears {
namespace {

// A head of n slots is taken to lose demand / n^kFalloff with each slot that it gives up. Most fall
// more slowly, so this damps the shares: a tile is soon given, but its tokens never come back.
constexpr float kFalloff = 3;
// The positions over which a demand is averaged.
constexpr float kDemandPositions = 640;
// How far a profile's curves count, against what is seen of the text.
constexpr float kCurveWeight = 0.3F;

// The newest tokens stay precise: at least this many, and the step that is being read.
constexpr size_t kFreshSlots = 12;

// Codes lose bits until a text is this many times as long as the precise slots that heads start
// with, and then have about the following. They have half a bit more at half of that length.
constexpr size_t kMaxPressure = 12;
constexpr float kKeyBits = 4;
constexpr float kValueBits = 3.2F;

constexpr size_t kStagedSlots = 64;
constexpr float kMaxLogPrice = 1024;
constexpr int kPriceSteps = 20;  // Of the search for the price.
constexpr float kNoLoss = 1e-30F;

BankLayout staged_layout(size_t head_size, CodeBits bits) {
  return {kStagedSlots, head_size, SlotType::q8, SlotType::q8, 0, {}, true, bits};
}

// What a profile says that each slot of a head is worth, when it has `slots` in a text of `length`.
float slope_of_curve(const Profile& profile, size_t head, float slots, float length) {
  const Profile::Curves& curves = profile.curves_for(static_cast<size_t>(length / 2));
  const float scale = static_cast<float>(curves.horizon) / length;
  const float fewer = slots * 0.7F;
  const float more = std::min(slots * 1.4F, length);
  const float loss = curves.at(head, fewer * scale);
  // A measured curve may even rise.
  return std::max(loss - curves.at(head, more * scale), loss / 20) / std::max(more - fewer, 1.0F);
}

// Cuts a bank down where it lies.
void cut_to(Bank& bank, size_t slots) {
  if (slots >= bank.slots()) return;
  bank.live().for_each(bank.slots(), [&](size_t slot) {
    if (slot >= slots) move_slot(bank, slot, bank);
  });
  bank.move(bank.bytes().data(), slots);
}

}  // namespace

void add_to_demand(Head& head, float loss, size_t unpinned_slots, uint64_t contested_positions) {
  const auto slots = static_cast<float>(unpinned_slots);
  const float demand = loss / slots * std::pow(slots, kFalloff);
  const float rate = 1 / std::min(static_cast<float>(contested_positions + 1), kDemandPositions);
  if (std::isfinite(demand)) head.demand += (demand - head.demand) * rate;
}

// What one head asks of the pool, and gets.
struct Rebalancer::Bid {
  BankLayout layout;  // Of its precise bank.
  size_t pinned;
  size_t min;        // Its fewest slots, which are all precise.
  size_t max;        // Those in which it would evict nothing in this round, if it may have them.
  float log_demand;  // For each byte of a slot. All logarithms are of base 2.
  bool coarsens;
  CodeBits bits;  // The most that its codes can have.
  HeadShare share;
  float extra_value_bits = 0;
};

Rebalancer::Rebalancer(Arena& arena, const Shape& shape, const PoolPlan& plan,
                       const Kernels& kernels)
    : kernels_(kernels), bids_(arena.take<Bid>(plan.bytes > 0 ? shape.all_kv_heads() : 0)) {
  const BankLayout staged = staged_layout(shape.head_size, HeadShare{}.bits);
  staging_ = arena.take<std::byte>(plan.has_codes ? staged.packed_bytes() : 0);
}

void Rebalancer::rebalance(Cache& cache, const Shape& shape, const HeadTables& tables,
                           const Evictor& evictor) const {
  Pool& pool = cache.pool();
  const std::span<Head> heads = cache.heads();
  pool.round_end = pool.end_of_round_at(cache.position());
  take_bids(cache, tables, static_cast<size_t>(pool.round_end - cache.position()));
  if (!share_without_eviction(cache)) share_by_price(cache);

  // Each head gives up its bytes where it lies, and then all move together.
  for (size_t index = 0; index < heads.size(); ++index) {
    Head& head = heads[index];
    if (!pool.has(head)) continue;
    const HeadShare& share = bids_[index].share;
    const StepStart step = cache.step_start(head, cache.position());
    shrink(head, share, step, evictor);
    if (share.coarse == 0 || head.precise.slots() <= share.precise) continue;

    Bank staged(staging_.data(), staged_layout(head.precise.head_size(), share.bits));
    staged.clear();
    Coder coder(kernels_, shape, shape.layer(shape.layer_of(index)), staged.codebook());
    if (head.coarse.slots() > 0) {
      std::ranges::copy(head.coarse.codebook(), staged.codebook().begin());
    } else {
      coder.fit(head.precise, step.position, step.pinned);
    }
    coarsen(head, share, step, evictor, coder, staged);
  }
  pool.reshape(heads, [&](size_t index) { return bids_[index].share; });

  // A coarse bank that is still empty may have only just got the bytes for its codebook.
  for (size_t index = 0; index < heads.size(); ++index) {
    const Head& head = heads[index];
    if (head.coarse.slots() == 0 || head.coarse.live_slots() > 0) continue;
    Coder(kernels_, shape, shape.layer(shape.layer_of(index)), head.coarse.codebook())
        .fit(head.precise, cache.position(), cache.pinned_in(head));
  }
}

// ---- The shares

void Rebalancer::take_bids(const Cache& cache, const HeadTables& tables, size_t tokens) const {
  const PoolPlan& plan = cache.pool().plan();
  const std::span<const Head> heads = cache.heads();
  // A curve was measured over the second half of a text.
  const float length =
      static_cast<float>(std::min<uint64_t>((cache.position() + tokens) * 4 / 3, cache.reach()));
  // A sensitivity is measured on little text, so only its root is trusted.
  const auto seen_demand = [&](size_t index) {
    return std::log2(heads[index].demand * std::sqrt(tables.sensitivity(index)) + kNoLoss);
  };

  // What is seen has units of its own, so it only moves heads against each other.
  float mean_seen = 0;
  float mean_expected = 0;
  float bidders = 0;
  for (size_t index = 0; index < heads.size(); ++index) {
    const Head& head = heads[index];
    const BankLayout own = head.precise.layout();
    Bid& bid = bids_[index] = {own, 0, 0, 0, 0, plan.coarsens(own), HeadShare{}.bits, {0}};
    bid.extra_value_bits = tables.extra_value_bits(index);
    if (head.coarse.live_slots() > 0) bid.bits = head.coarse.bits();
    if (!plan.has(own)) continue;
    bid.pinned = head.window() ? 0 : cache.pinned() + cache.coming_pins();
    bid.min = std::min(round_up_to_tile(bid.pinned + kFreshSlots + kStep), plan.slots);
    // Late pins have all of their room before the first of them is read.
    const size_t coming = head.window() || cache.coming_pins() == 0
                              ? tokens
                              : std::max(tokens, cache.coming_pins() + kFreshSlots + kStep);
    bid.max =
        std::clamp(round_up_to_tile(head.live_slots() + coming), bid.min, plan.max_slots_of(own));
    if (tables.profile() != nullptr) {
      const auto slots =
          static_cast<float>(head.live_slots() - std::min(head.live_slots(), bid.pinned) + 1);
      const float slope = slope_of_curve(*tables.profile(), index, slots, length);
      bid.log_demand = std::log2(slope + kNoLoss) + kFalloff * std::log2(slots);
    }
    if (head.demand == 0) continue;
    mean_seen += seen_demand(index);
    mean_expected += bid.log_demand;
    ++bidders;
  }
  const float weight = tables.profile() != nullptr ? 1 - kCurveWeight : 1;
  for (size_t index = 0; index < heads.size(); ++index) {
    Bid& bid = bids_[index];
    if (bidders > 0) {
      const float seen = seen_demand(index) + (mean_expected - mean_seen) / bidders;
      bid.log_demand += weight * (seen - bid.log_demand);
    }
    const BankLayout usual = bid.coarsens ? bid.layout.as_coarse(0, kUsualBits) : bid.layout;
    bid.log_demand -= std::log2(static_cast<float>(usual.tile_bytes()));
    // So that some price is too high for every head, whatever a profile or a state says.
    bid.log_demand = std::fmin(std::fmax(bid.log_demand, -kMaxLogPrice / 2), kMaxLogPrice / 2);
  }
}

// Sets each head's share to `share_of(index)`, and says whether the pool has room for them all.
template <class ShareOf>
bool Rebalancer::fits(const Cache& cache, ShareOf share_of) const {
  uint64_t bytes = 0;
  for (size_t index = 0; index < bids_.size(); ++index) {
    Bid& bid = bids_[index];
    if (bid.max == 0) continue;
    bid.share = share_of(index);
    bytes += bid.share.bytes(bid.layout);
  }
  return bytes <= cache.pool().plan().bytes;
}

// Keeps as many slots precise as it can, if every token then has room with no code losing a bit.
bool Rebalancer::share_without_eviction(const Cache& cache) const {
  const auto fits_with = [&](size_t precise) {
    return fits(cache, [&](size_t index) {
      const Bid& bid = bids_[index];
      const Bank& coarse = cache.heads()[index].coarse;
      if (!bid.coarsens) return HeadShare{bid.max};
      const size_t beside_coarse =
          bid.max - std::min(bid.max, round_up_to_tile(coarse.live_slots()));
      HeadShare share{std::max(std::min(precise, beside_coarse), bid.min)};
      share.coarse = bid.max - share.precise;
      share.bits = bid.bits;
      return share;
    });
  };
  if (!fits_with(0)) return false;
  size_t precise = 0;
  for (size_t more = std::bit_floor(cache.pool().plan().max_slots); more >= kTileSlots; more /= 2) {
    if (fits_with(precise + more)) precise += more;
  }
  return fits_with(precise);
}

// Every head pays one price for a byte, and takes the slots that remove more loss than they cost.
// The price is the lowest at which all fit, so no byte would remove more loss elsewhere.
void Rebalancer::share_by_price(const Cache& cache) const {
  const PoolPlan& plan = cache.pool().plan();
  const size_t longest = std::min(kMaxPressure * plan.slots, cache.reach());
  const auto length = static_cast<float>(std::min<uint64_t>(cache.position(), longest));
  const float spare_bits = std::log2(static_cast<float>(kMaxPressure * plan.slots) / length) / 2;
  const auto share_at = [&](float log_price, size_t index) {
    const Bid& bid = bids_[index];
    const float log_worth = bid.log_demand - log_price;
    const float wanted =
        static_cast<float>(bid.pinned) + kTileSlots / 2.0F + std::exp2(log_worth / kFalloff);
    const size_t slots = std::max(
        bid.min,
        round_down_to_tile(static_cast<size_t>(std::min(wanted, static_cast<float>(bid.max)))));
    if (!bid.coarsens) return HeadShare{slots};

    // A head that would take more slots than it can use takes bits instead, each of which leaves a
    // quarter of a code's error. No code gets a bit back.
    const float excess = log_worth - kFalloff * std::log2(static_cast<float>(slots - bid.pinned));
    const auto bits_from = [&](float usual, uint8_t had) {
      const float bits = std::round(usual + spare_bits + std::max(excess, 0.0F) / 2);
      return static_cast<uint8_t>(std::clamp<float>(bits, kMinCodeBits, had));
    };
    return HeadShare{bid.min,
                     slots - bid.min,
                     {bits_from(kKeyBits, bid.bits.keys),
                      bits_from(kValueBits + bid.extra_value_bits, bid.bits.values)}};
  };
  const auto fits_at = [&](float log_price) {
    return fits(cache, [&](size_t index) { return share_at(log_price, index); });
  };

  float log_price = kMaxLogPrice;  // No head takes more than it must.
  for (int halvings = 0; halvings < kPriceSteps; ++halvings) {
    const float less = std::ldexp(kMaxLogPrice, -halvings);
    if (fits_at(log_price - less)) log_price -= less;
  }
  fits_at(log_price);

  // Heads that are alike all step up at one price, which may leave a tile for some of them.
  uint64_t left = cache.pool().plan().bytes;
  for (const Bid& bid : bids_) left -= bid.max > 0 ? bid.share.bytes(bid.layout) : 0;
  for (Bid& bid : bids_) {
    if (bid.share.precise + bid.share.coarse >= bid.max) continue;
    if (bid.coarsens && bid.share.coarse == 0) continue;
    HeadShare more = bid.share;
    (bid.coarsens ? more.coarse : more.precise) += kTileSlots;
    const uint64_t cost = more.bytes(bid.layout) - bid.share.bytes(bid.layout);
    if (cost > left) continue;
    left -= cost;
    bid.share = more;
  }
}

// ---- The slots

// Evicts what the share has no room for, and cuts down what needs no coarsening first.
void Rebalancer::shrink(Head& head, const HeadShare& share, const StepStart& step,
                        const Evictor& evictor) const {
  const bool had_codes = head.coarse.live_slots() > 0;
  evictor.evict(kernels_, head, step, share.precise - rest_of_step(step.position), share.coarse);
  cut_to(head.coarse, had_codes ? share.coarse : 0);
  if (head.coarse.slots() > 0) {
    head.coarse.recode(share.bits, evictor.vectors());
  } else {
    head.coarse = Bank(head.coarse.bytes().data(), head.precise.layout().as_coarse(0, share.bits));
  }
  if (share.coarse == 0) cut_to(head.precise, share.precise);
}

// A tile of codes and a codebook together take less than a precise tile, so the coarse bank grows
// into what the precise one frees.
void Rebalancer::coarsen(Head& head, const HeadShare& share, const StepStart& step,
                         const Evictor& evictor, Coder& coder, Bank& staged) const {
  Bank& precise = head.precise;
  while (precise.slots() > share.precise) {
    const size_t slots = std::max(share.precise + kStagedSlots, precise.slots()) - kStagedSlots;
    const size_t staying = std::min(precise.live_slots(), slots - rest_of_step(step.position));
    coarsen_oldest(kernels_, head, precise.live_slots() - staying, step, evictor.ranking(), coder,
                   staged);
    cut_to(precise, slots);

    const size_t needed = round_up_to_tile(head.coarse.live_slots() + staged.live_slots());
    head.coarse.move(precise.bytes().data() + precise.bytes().size(),
                     std::max({head.coarse.slots(), needed, kTileSlots}));
    std::ranges::copy(staged.codebook(), head.coarse.codebook().begin());
    staged.live().for_each(kStagedSlots,
                           [&](size_t slot) { move_slot(staged, slot, head.coarse); });
  }
}

void coarsen_oldest(const Kernels& kernels, Head& head, size_t count, const StepStart& step,
                    const Ranking& ranking, Coder& coder, Bank& coarse) {
  ranking.find_ages({head.precise}, step);
  const int32_t min_age = ranking.age_of_oldest(kernels, head, count);
  for (size_t slot = 0; slot < head.precise.slots(); ++slot) {
    if (ranking.ages[slot] >= min_age) coder.coarsen(head.precise, slot, step.position, coarse);
  }
}

}  // namespace shears
