// The statistics of an evaluation: seeded draws, and the paired comparison of two caches.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/text/random.h"

namespace shears {

// Seeded draws that are the same on every machine, as those of <random> are not.
// Each `stream` of a seed is independent, so a case stays the same however many others are run.
class Draws {
 public:
  Draws(uint64_t seed, uint64_t stream) : random_(Random(seed).next() ^ stream) {}

  size_t below(size_t bound) { return static_cast<size_t>(random_.next() % bound); }

  // `count` different numbers below `bound`, which is at least as large.
  std::vector<size_t> distinct(size_t count, size_t bound) {
    std::vector<size_t> drawn;
    while (drawn.size() < count) {
      const size_t number = below(bound);
      if (std::ranges::count(drawn, number) == 0) drawn.push_back(number);
    }
    return drawn;
  }

 private:
  Random random_;
};

struct Interval {
  double low;
  double high;
};

// Compares two caches that answered the same items.
class PairedScore {
 public:
  // The choices made under the budget and with the full cache, and the right one.
  void add(size_t choice, size_t full_choice, size_t answer) {
    ++items_;
    right_ += choice == answer ? 1 : 0;
    same_ += choice == full_choice ? 1 : 0;
    gained_ += choice == answer && full_choice != answer ? 1 : 0;
    lost_ += choice != answer && full_choice == answer ? 1 : 0;
  }

  double accuracy() const { return right_ / items_; }
  double full_accuracy() const { return (right_ - gained_ + lost_) / items_; }
  double difference() const { return (gained_ - lost_) / items_; }
  double agreement() const { return same_ / items_; }

  // Of the difference, at 95%. It is Bonett and Price's: the normal interval after one item gained
  // and one lost are added. The plain one is too narrow when the caches seldom differ, as they do.
  Interval interval() const {
    constexpr double kDeviations = 1.959964;
    const double items = items_ + 2;
    const double mean = (gained_ - lost_) / items;
    const double variance = (gained_ + lost_ + 2) / items - mean * mean;
    const double margin = kDeviations * std::sqrt(variance / items);
    return {std::max(mean - margin, -1.0), std::min(mean + margin, 1.0)};
  }

 private:
  double items_ = 0;
  double right_ = 0;
  double same_ = 0;
  double gained_ = 0;  // Right only under the budget.
  double lost_ = 0;    // Right only with the full cache.
};

}  // namespace shears
