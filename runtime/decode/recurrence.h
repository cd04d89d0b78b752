// The mixers of recurrent layers: LFM2's gated short convolution, and Qwen3.5's gated DeltaNet.
//
// Threads share the channels, and each takes its own through the tokens in order. So neither the
// thread count nor the way tokens are divided into chunks can change a bit.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/system/team.h"
#include "runtime/cache/recurrent_state.h"
#include "runtime/decode/options.h"
#include "runtime/decode/products.h"
#include "runtime/decode/rows.h"
#include "runtime/decode/weights.h"

namespace shears {

class Recurrence {
 public:
  // Rows that follow each other in one conversation.
  struct Stretch {
    const RecurrentWeights& weights;
    RecurrentState::Layer state;
    size_t first_row;
    size_t tokens;
    bool in_passing;  // Whether they are to leave the state as it is.
  };

  // `shape` must outlive it.
  Recurrence(Arena& arena, const Shape& shape, const EngineOptions& options);
  void build() const;

  // For all rows of a pass at once,
  void project(Worker& worker, const Products& products, const ProductInput& normed, size_t rows,
               const RecurrentWeights& weights) const;
  // and then for each of its stretches.
  void mix(Worker& worker, const Stretch& stretch, const ProductInput& mixed) const;

 private:
  struct Scratch {
    std::span<float> history;  // These two are copies, for a stretch in passing.
    std::span<float> head;
    std::span<float> decays;  // [token]
    std::span<float> strengths;
  };

  float* history_of(const Stretch& stretch, size_t first, size_t channels,
                    const Scratch& scratch) const;
  void convolve_gated(const Stretch& stretch, size_t first, const Scratch& scratch,
                      const ProductInput& mixed) const;
  void prepare_head(const Stretch& stretch, size_t first, std::span<const float> gains,
                    const Scratch& scratch) const;
  void run_value_head(const Stretch& stretch, size_t head, const Scratch& scratch,
                      const ProductInput& mixed) const;

  const Kernels& kernels_;
  const Shape& shape_;
  const DeltaNet& net_;
  Rows inputs_;
  Rows gates_;
  Rows strengths_;
  Rows decays_;
  // With these an RMSNorm gives a key the length 1, and a query the usual scale of a score too.
  std::span<float> key_gains_;
  std::span<float> query_gains_;
  std::span<Scratch> scratch_;  // One for each thread.
};

}  // namespace shears
