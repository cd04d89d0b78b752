#include "tools/lab/measure/shadow.h"

#include <algorithm>

#include "tools/support/program/failure.h"

namespace shears {

Shadow::Shadow(const Shape& shape, const EngineOptions& options)
    : shape_(shape),
      budget_(unwrap(Budget::split(shape, options.cache))),
      cache_(shape, budget_),
      attention_(shape, budget_, options),
      copy_(shape, options.chunk) {
  cache_->clear();
  attention_->build();
}

const Rows& Shadow::attend(Worker& worker, const LayerInput& input) {
  worker.share(input.rows, [&](size_t row) {
    const Projections& from = input.projections;
    const size_t kv_size = shape_.kv_heads * shape_.head_size;
    std::copy_n(from.queries[row], shape_.heads * shape_.head_size, copy_->queries[row]);
    std::copy_n(from.keys[row], kv_size, copy_->keys[row]);
    std::copy_n(from.values[row], kv_size, copy_->values[row]);
    if (input.layer == 0) attention_->set_position(row, cache_->position() + row);
  });
  attention_->attend(worker, *cache_, input.layer, *copy_, 0, input.rows);
  return copy_->queries;
}

}  // namespace shears
