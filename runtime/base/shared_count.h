// A count that threads add to, and wait on.
#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/base/arena.h"

namespace shears {

class alignas(Arena::kAlignment) SharedCount {
 public:
  // Returns once the count has reached `goal`, modulo 2^32, and what the threads wrote before they
  // added is visible. It spins briefly, and then sleeps. The addition that reaches a goal must come
  // with that goal, or else those who sleep on it are not woken.
  void add_and_wait(uint32_t amount, uint32_t goal);

 private:
  bool spin(uint32_t goal) const;
  void sleep(uint32_t goal);

  std::atomic<uint32_t> count_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
};

}  // namespace shears
