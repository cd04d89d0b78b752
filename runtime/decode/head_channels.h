// Brings the channels of queries and keys into the one form that attention takes for every family.
//
// A quantized key has one scale, which a single large channel would set. So where the weights show
// such a channel, its keys are divided by a power of two, and its queries multiplied by the same.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/kernels.h"
#include "runtime/decode/weights.h"
#include "runtime/model/model.h"

namespace shears {

class HeadChannels {
 public:
  explicit HeadChannels(const Model& model);

  // Sets the layer's balance, once the rest of it is loaded.
  void balance(LayerWeights& layer) const;

  // False if prepare() would change nothing.
  bool need_preparing(const LayerWeights& layer) const {
    return neox_ || !layer.balanced || !layer.query_norm.empty();
  }
  // Applies the heads' norms and the balance to one token's projections, and puts the channels that
  // RoPE turns together side by side.
  void prepare(const Kernels& kernels, const LayerWeights& layer, float* queries,
               float* keys) const;

 private:
  // Where channel `side`, 0 or 1, of a pair lies in the head of a projection.
  size_t channel_of(size_t pair, size_t side) const {
    return neox_ ? pair + side * pairs_ : 2 * pair + side;
  }
  float pair_power(const Matrix& matrix, const Norm& norm, size_t head, size_t pair,
                   float input_power) const;

  size_t pairs_;
  size_t group_;
  size_t kv_heads_;
  float epsilon_;
  bool neox_;
};

}  // namespace shears
