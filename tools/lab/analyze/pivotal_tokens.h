// Which tokens each head finds pivotal in each half of a text, and how far the halves agree.
#pragma once

#include <cstddef>
#include <vector>

#include "tools/lab/analyze/exact_attention.h"
#include "tools/lab/analyze/findings.h"

namespace shears {

class PivotalTokens {
 public:
  PivotalTokens(const Shape& shape, const Kernels& kernels, size_t tokens);

  // Threads may add the queries of different heads at once.
  void add(const Query& query);

  // One for each layer, once every query is added.
  std::vector<Persistence> persistence() const;

 private:
  // [token]: the sum of 1/t over the queries of one half for which it is pivotal.
  struct Tallies {
    std::vector<float> early;
    std::vector<float> late;
  };

  Persistence persistence_of(const Tallies& head) const;

  const Kernels& kernels_;
  size_t tokens_;
  size_t half_;
  std::vector<std::vector<Tallies>> tallies_;  // [layer][query head]
};

}  // namespace shears
