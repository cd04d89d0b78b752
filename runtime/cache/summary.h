// A stand-in for all that a head of a pool has evicted.
//
// Attention that is spread thinly over many tokens adds up, and without those tokens the rest get
// too much. So a head keeps the mean of the values that it evicted, its *summary*, and gives that
// the attention which they would have had. It judges how much by its weakest slots, which are next.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/cache/bank.h"

namespace shears {

// Frees slots of a head. When it ends, it adds their values to the summary, if the head has one.
class Victims {
 public:
  Victims(Head& head, uint64_t position) : head_(head), position_(position) {}
  Victims(const Victims&) = delete;
  Victims& operator=(const Victims&) = delete;
  ~Victims();

  void take(Bank& bank, size_t slot);

 private:
  Head& head_;
  uint64_t position_;
  size_t count_ = 0;
  float weights_ = 0;
  std::array<float, limits::kHeadSize> sum_{};
};

// What a query would have given to the evicted among `tokens`, beside the 1 that it gave to the
// `live` ones. `weak` are the moments of its attention to the weak slots.
float missing_attention(Moments weak, uint64_t tokens, size_t live);

// Makes `output` what it would be if the summary had got that much attention.
void add_summary(const Bank& precise, float missing, float* output);

}  // namespace shears
