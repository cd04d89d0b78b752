// The cache that Theorem 4.1 of the paper assumes: each query keeps the tokens it scores highest.
//
// No policy can be this, since the next query may want back what this one let go.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tools/lab/analyze/exact_attention.h"

namespace shears {

// It holds one thread's scratch.
class Oracle {
 public:
  explicit Oracle(size_t tokens) : order_(tokens), weights_(tokens + kTileSlots) {}

  // Starts on a query, with all of its tokens kept.
  void start(const Query& query);
  // Drops all but the best `budget` of the tokens that are still kept, and gives the weights of the
  // softmax over those, shaped like the query's attention.
  std::span<const float> keep(size_t budget);

 private:
  std::vector<uint32_t> order_;  // Tokens, of which the first `kept_` are kept.
  std::vector<float> weights_;   // [token]
  size_t kept_ = 0;
  size_t size_ = 0;
};

}  // namespace shears
