// A cache of its own that follows an engine's forward pass, and changes nothing in it.
//
// When the engine holds everything, a shadow with a smaller budget shows what each head alone would
// lose: its inputs are exact, since no earlier layer has lost anything.
#pragma once

#include <cstddef>

#include "runtime/decode/self_attention.h"
#include "tools/lab/measure/laid_out.h"

namespace shears {

class Shadow {
 public:
  // `options` are the engine's, with its `weights` for a policy with guesses. It throws Failure if
  // the budget of `cache` is refused.
  Shadow(const Shape& shape, const EngineOptions& options, const CacheOptions& cache);

  // If it is a pool, call this before each pass. It gives the most tokens that the pass may have.
  size_t prepare();

  // Call it from Probe::look, in passes of one run: for the first layer that it sees, and any
  // others. Row r of the result is [query head][head_size], and is valid until the next call.
  const Rows& attend(Worker& worker, const LayerInput& input);

  const Rows& output() { return copy_->attention_output; }

  // The caller advances it by the tokens of each pass, once the pass is over.
  Cache& cache() { return *cache_; }

 private:
  Shape shape_;
  Budget budget_;
  LaidOut<Cache> cache_;
  LaidOut<SelfAttention> attention_;
  LaidOut<Projections> copy_;  // Attention works in place.
};

}  // namespace shears
