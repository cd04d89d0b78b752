// All that a conversation's recurrent layers keep of its tokens. It has a fixed size, so nothing is
// evicted from it, but no token can be taken out of it either.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

#include "kernels/kernels.h"
#include "runtime/base/arena.h"
#include "runtime/base/finite.h"
#include "runtime/model/shape.h"

namespace shears {

class RecurrentState {
 public:
  struct Layer {
    std::span<float> history;  // Of its convolution.
    std::span<float> heads;    // [value head], each as DeltaRule has it.
  };

  RecurrentState() = default;
  RecurrentState(Arena& arena, const Shape& shape)
      : all_(arena.take<float>(Checked(shape.recurrent_layers()) * layer_size(shape))) {}

  // Those that each recurrent layer convolves.
  static size_t channels(const Shape& shape) {
    return shape.delta_net.value_heads > 0 ? shape.delta_net.inputs() : shape.width;
  }

  Layer of(const Shape& shape, const LayerShape& layer) const {
    const auto own = all_.subspan(layer.recurrent_index * layer_size(shape), layer_size(shape));
    return {own.first(history_size(shape)), own.subspan(history_size(shape))};
  }
  std::span<float> all() const { return all_; }
  bool is_finite() const { return all_finite(all_); }

 private:
  static size_t history_size(const Shape& shape) { return (kTaps - 1) * channels(shape); }
  static size_t layer_size(const Shape& shape) {
    return history_size(shape) + shape.delta_net.values() * shape.delta_net.head_size;
  }

  std::span<float> all_;  // Layer after layer.
};

}  // namespace shears
