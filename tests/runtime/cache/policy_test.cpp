// Drives one head with scripted attention, with no model.
#include "runtime/cache/policy.h"

#include <doctest/doctest.h>

#include <functional>
#include <map>

#include "runtime/base/system/pages.h"
#include "runtime/cache/budget.h"
#include "runtime/cache/rebalancer.h"
#include "runtime/cache/scissorhands.h"
#include "tests/support/naive_decoder.h"
#include "tests/support/numbers.h"
#include "tests/support/tested_kernels.h"
#include "tests/support/tiny_model.h"

namespace shears {
namespace {

// The attention that the query at `now` gives to the token at `position`, in even shares.
using Script = std::function<float(size_t now, size_t position)>;

class Simulation {
 public:
  explicit Simulation(PlainHead plain)
      : plain_(std::move(plain)),
        policy_(plain_.policy == "pooled" ? pooled_policy() : *find_policy(plain_.policy)),
        block_(std::move(*Block::take(1 << 20))),
        arena_(block_.bytes()),
        evictor_(arena_, plain_.slots, 16) {
    const size_t precise = plain_.slots - plain_.coarse_slots;
    const BankLayout layout{precise,
                            16,
                            SlotType::q8,
                            SlotType::q8,
                            policy_.counts == nullptr ? 0 : policy_.counts(precise),
                            {},
                            policy_.guesses};
    head_ = {Bank(arena_, layout), Bank(arena_, layout.as_coarse(plain_.coarse_slots, {4, 3}))};
    Head::for_each_bank(head_, [](Bank& bank, size_t) { bank.clear(); });
  }

  // Returns whether the head held the same tokens as the plain list after each one.
  bool read(size_t tokens, size_t group, const Script& script) {
    for (const size_t end = now_ + tokens; now_ < end; ++now_) {
      if (now_ % kStep == 0) begin_step();
      const size_t slot = head_.precise.claim(now_);
      plain_.add(now_);
      if (policy_.guesses) {
        head_.precise.guesses()[slot] =
            to_minifloat(1e-5F * static_cast<float>(1 + now_ * now_ % 97));
        plain_.entries.back().guess = to_float(head_.precise.guesses()[slot]);
      }
      find_places();
      if (places_.size() != plain_.entries.size()) return false;
      for (const PlainHead::Entry& entry : plain_.entries) {
        if (!holds(entry.position)) return false;
        const auto [bank, at] = places_[entry.position];
        if (entry.coarse != bank->is_coarse()) return false;
        if (policy_.guesses && entry.weak != bank->weak().has(at)) return false;
      }
      for (size_t query = 0; query < group; ++query) attend(script);
    }
    return true;
  }

  bool holds(size_t position) const { return places_.contains(position); }

 private:
  void begin_step() {
    const Kernels& kernels = tested_kernels();
    const StepStart step{policy_, now_, plain_.pinned, plain_.reach,
                         policy_.guesses && now_ >= head_.precise.slots()};
    evictor_.begin_step(kernels, head_, step);
    if (head_.coarse.slots() == 0 || head_.precise.free_slots() >= kStep) return;
    Coder coder(kernels, kTinyShape, kTinyShape.layer(0), head_.coarse.codebook());
    coarsen_oldest(kernels, head_, kStep - head_.precise.free_slots(), step, evictor_.ranking(),
                   coder, head_.coarse);
  }

  void find_places() {
    places_.clear();
    Head::for_each_bank(head_, [&](const Bank& bank, size_t) {
      bank.live().for_each(bank.slots(), [&](size_t slot) {
        places_[bank.position(slot)] = {&bank, slot};
      });
    });
  }

  void attend(const Script& script) {
    std::vector<double> attention;
    std::map<const Bank*, std::vector<float>> by_slot;
    for (const PlainHead::Entry& entry : plain_.entries) {
      const float given = script(now_, entry.position) / static_cast<float>(head_.live_slots());
      attention.push_back(given);
      const auto [bank, slot] = places_[entry.position];
      by_slot[bank].resize(bank->slots());
      by_slot[bank][slot] = given;
    }
    plain_.observe(attention);
    const float share = 1;
    for (const auto& [bank, given] : by_slot) {
      for (size_t first = 0; policy_.observe != nullptr && first < given.size();
           first += kBlockSlots) {
        const size_t tiles = std::min(kBlockSlots, given.size() - first) / kTileSlots;
        observe_block(tested_kernels(), policy_, *bank, {first, tiles},
                      {now_, head_.live_slots(), nullptr, {&given[first], &share, 1, tiles}}, 1);
      }
    }
  }

  PlainHead plain_;
  const Policy& policy_;
  Block block_;
  GapGuard gaps_{block_.bytes()};
  Arena arena_;
  Head head_;
  Evictor evictor_;
  size_t now_ = 0;
  std::map<size_t, std::pair<const Bank*, size_t>> places_;  // By position.
};

TEST_CASE("each policy keeps the tokens that a plain list keeps") {
  for (const char* name : {"scissorhands", "paper", "window"}) {
    for (size_t seed = 0; seed < 12; ++seed) {
      Numbers numbers(seed);
      const size_t slots = kMinBudget + kTileSlots * numbers.below(seed < 4 ? 2 : 14);
      const size_t pinned = numbers.below(find_policy(name)->pinnable(slots) + 1);
      const size_t reach = slots + kStep * numbers.below(40);
      INFO(name, ", seed ", seed, ": ", slots, " slots, ", pinned, " pinned, reach ", reach);
      // Tokens differ in how often they draw attention.
      const Script script = [&](size_t /*now*/, size_t position) {
        return numbers.below(32) < position * 7 % 11 ? 3.1F : 0.013F;
      };
      CHECK(Simulation({name, slots, pinned, reach}).read(900, 1 + seed % 3, script));
    }
  }
}

TEST_CASE("a head of a pool keeps, coarsens and marks as weak the tokens that a plain list does") {
  for (size_t seed = 0; seed < 12; ++seed) {
    Numbers numbers(seed);
    const size_t precise = kMinBudget + kTileSlots * numbers.below(4);
    const size_t coarse = seed % 3 == 0 ? 0 : kTileSlots * (1 + numbers.below(12));
    PlainHead plain{"pooled", precise + coarse,
                    numbers.below(pooled_policy().pinnable(precise) + 1),
                    precise + coarse + kStep * numbers.below(30)};
    plain.coarse_slots = coarse;
    plain.shares[precise] = {precise, coarse};
    INFO("seed ", seed, ": ", precise, " precise and ", coarse, " coarse slots");
    const Script script = [&](size_t /*now*/, size_t position) {
      return numbers.below(256) < position * 7 % 11 ? 3.1F : 0.013F;
    };
    CHECK(Simulation(plain).read(700, 1 + seed % 3, script));
  }
}

TEST_CASE("an old token that queries favour survives, and one that they ignore goes") {
  const Script script = [](size_t /*now*/, size_t position) { return position == 20 ? 9.0F : 0; };
  for (const char* name : {"scissorhands", "paper"}) {
    Simulation simulation({name, 64, 4, 4096});
    REQUIRE(simulation.read(2000, 2, script));
    CHECK(simulation.holds(20));
    CHECK_FALSE(simulation.holds(21));
  }
}

TEST_CASE("a favoured token still goes before it falls out of reach, unless it is pinned") {
  Simulation simulation({"scissorhands", 64, 4, 256});
  const Script script = [](size_t /*now*/, size_t position) { return position == 32 ? 9.0F : 0; };
  REQUIRE(simulation.read(32 + 256, 1, script));
  CHECK(simulation.holds(32));
  REQUIRE(simulation.read(1, 1, script));
  CHECK_FALSE(simulation.holds(32));
  CHECK(simulation.holds(3));
}

}  // namespace
}  // namespace shears
