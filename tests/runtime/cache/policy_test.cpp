// Drives one head with scripted attention, with no model.
#include "runtime/cache/policy.h"

#include <doctest/doctest.h>

#include <functional>

#include "runtime/base/pages.h"
#include "runtime/cache/budget.h"
#include "runtime/cache/scissorhands.h"
#include "tests/support/naive_decoder.h"
#include "tests/support/numbers.h"
#include "tests/support/tested_kernels.h"

namespace shears {
namespace {

// The attention that the query at `now` gives to the token at `position`, in even shares.
using Script = std::function<float(size_t now, size_t position)>;

class Simulation {
 public:
  explicit Simulation(PlainHead plain)
      : plain_(std::move(plain)),
        policy_(*find_policy(plain_.policy)),
        block_(std::move(*Block::take(1 << 20))),
        arena_(block_.bytes()),
        head_(arena_, {plain_.slots, 16, SlotType::q8, SlotType::q8,
                       policy_.counts == nullptr ? 0 : policy_.counts(plain_.slots)}),
        evictor_(arena_, plain_.slots, 16) {
    head_.clear();
  }

  // Returns whether the head held the same tokens as the plain list after each one.
  bool read(size_t tokens, size_t group, const Script& script) {
    for (const size_t end = now_ + tokens; now_ < end; ++now_) {
      if (now_ % kStep == 0) {
        evictor_.begin_step(tested_kernels(), head_, {policy_, now_, plain_.pinned, plain_.reach});
      }
      slot_of_.push_back(head_.claim(now_));
      plain_.add(now_);
      if (head_.live_slots() != plain_.entries.size()) return false;
      for (const PlainHead::Entry& entry : plain_.entries) {
        if (!holds(entry.position)) return false;
      }
      for (size_t query = 0; query < group; ++query) attend(script);
    }
    return true;
  }

  bool holds(size_t position) const {
    return head_.is_live(slot_of_[position]) && head_.age(slot_of_[position], position) == 0;
  }

 private:
  void attend(const Script& script) {
    std::vector<double> attention;
    std::vector<float> by_slot(head_.slots());
    for (const PlainHead::Entry& entry : plain_.entries) {
      const float given = script(now_, entry.position) / static_cast<float>(head_.live_slots());
      attention.push_back(given);
      by_slot[slot_of_[entry.position]] = given;
    }
    plain_.observe(attention);
    const float share = 1;
    for (size_t first = 0; policy_.observe != nullptr && first < head_.slots();
         first += kBlockSlots) {
      const size_t tiles = std::min(kBlockSlots, head_.slots() - first) / kTileSlots;
      policy_.observe(tested_kernels(), head_,
                      {now_, head_.live_slots(), first, {&by_slot[first], &share, 1, tiles}});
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
  std::vector<size_t> slot_of_;  // By position.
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
