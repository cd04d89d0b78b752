#include "tools/lab/measure/shadow.h"

#include <algorithm>

#include "tools/support/program/failure.h"

namespace shears {

Shadow::Shadow(const Shape& shape, const EngineOptions& options, const CacheOptions& cache)
    : shape_(shape),
      budget_(unwrap(Budget::split(shape, cache))),
      cache_(shape, budget_),
      attention_(shape_, budget_, options),
      copy_(shape, options.chunk) {
  cache_->clear();
  attention_->build(options.weights == nullptr ? std::span<LayerWeights>()
                                               : options.weights->layers);
}

size_t Shadow::prepare() {
  attention_->prepare(*cache_, 0);
  return to_size(cache_->tokens_in_round());
}

const Rows& Shadow::attend(Worker& worker, const LayerInput& input) {
  const LayerShape layer = shape_.layer(input.layer);
  const RopeTable& rope = attention_->rope();
  worker.share(input.rows, [&](size_t row) {
    const Projections& from = input.projections;
    const size_t kv_size = layer.kv_heads * layer.head_size;
    std::copy_n(from.queries[row], layer.heads * layer.head_size, copy_->queries[row]);
    std::copy_n(from.keys[row], kv_size, copy_->keys[row]);
    std::copy_n(from.values[row], kv_size, copy_->values[row]);
    copy_->residual_powers[row] = from.residual_powers[row];
    if (layer.first_kv_head == 0) rope.set(row, static_cast<int64_t>(cache_->position() + row));
  });
  attention_->attend(worker, *cache_, 0, layer, *copy_, 0, input.rows);
  return output();
}

}  // namespace shears
