// Seeded draws that are the same on every machine, as those of <random> are not.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/text/random.h"

namespace shears {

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

}  // namespace shears
