// How large a change in one KV head's attention is, once it has reached the residual stream.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kernels/kernels.h"
#include "runtime/model/model.h"

namespace shears {

// With W the head's columns of the output projection, the squared length of W x is x' (W'W) x. That
// matrix is as small as the head, so no change has to be multiplied out to the model's width.
class OutputMetric {
 public:
  OutputMetric(const Model& model, const Kernels& kernels);

  // A change is the outputs of the head's query heads, side by side, and zeros up to this.
  size_t stride() const { return stride_; }

  // The sum of the squared lengths of the rows of `changes`. `head` counts through all layers, and
  // `scratch` is as large as `changes`.
  double measure(size_t head, std::span<const float> changes, std::span<float> scratch) const;

 private:
  void add_layer(const Model& model, size_t layer);

  const Kernels& kernels_;
  size_t stride_;
  std::vector<std::vector<std::byte>> panels_;  // W'W of each head.
};

}  // namespace shears
