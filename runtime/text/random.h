// SplitMix64: random numbers that are the same on every machine, from one word of state.
#pragma once

#include <cstdint>

namespace shears {

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  // A generator made from it goes on as this one would.
  uint64_t state() const { return state_; }

  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  // In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

 private:
  uint64_t state_;
};

}  // namespace shears
