// The mixer of an attention layer. It takes a chunk through a conversation's cache a step at a
// time, so that the budget holds within a prompt: the cache evicts, the step attends, and the
// policy counts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/system/team.h"
#include "runtime/cache/cache.h"
#include "runtime/cache/head_tables.h"
#include "runtime/cache/rebalancer.h"
#include "runtime/decode/attention.h"
#include "runtime/decode/options.h"
#include "runtime/decode/questions.h"
#include "runtime/decode/rope.h"
#include "runtime/decode/weights.h"

namespace shears {

// The chunks that it is given are as they were before RoPE, and it changes them in place.
class SelfAttention {
 public:
  // `shape` must outlive it.
  SelfAttention(Arena& arena, const Shape& shape, const Budget& budget,
                const EngineOptions& options, Checked min_scratch_bytes = 0);
  // So must `layers`, which only a policy with guesses needs.
  void build(std::span<const LayerWeights> layers);

  // Call it before a pass, on the caller's thread, with the number of each of its runs. It shares a
  // pool again if a round has ended.
  void prepare(Cache& cache, size_t run) const;

  // The caller sets the position of each row of the coming chunk.
  const RopeTable& rope() const { return attention_.rope(); }
  // Others may use it between passes.
  std::span<std::byte> scratch() const { return attention_.scratch(); }

  // Adds `tokens` rows from `first_row` to one layer of the cache, and attends with them. With a
  // `speculation`, all but the first are a draft.
  void attend(Worker& worker, const Cache& cache, size_t run, const LayerShape& layer,
              const Projections& chunk, size_t first_row, size_t tokens,
              const Speculation* speculation = nullptr) const;

  // Attends with `tokens` rows of a layer that shares another's keys and values, and changes
  // nothing in the cache. They are the last before the position `end`, and lie in one step.
  void attend_shared(Worker& worker, const Cache& cache, size_t run, const LayerShape& layer,
                     const Projections& chunk, size_t first_row, size_t tokens, uint64_t end) const;

  // Attends with the questions, which are all the rows of `chunk`, each as if it came next. They
  // add no slots and no counts, and replace the layer's votes.
  void ask(Worker& worker, const Cache& cache, const LayerShape& layer, const Projections& chunk,
           const Questions& questions) const;

  // Ends a late pin, and rotates its keys by `distance` positions, on the caller's thread.
  void place_late_pin(Cache& cache, int64_t distance) const;

 private:
  struct ThreadScratch {
    Evictor evictor;
    KeyRotator rotator;
  };

  const ThreadScratch& scratch_for(const Worker& worker, size_t head) const;
  void make_room(const Attention::Step& step, size_t index, const ThreadScratch& scratch) const;
  void observe(const Attention::Step& step, const Attention::Attended& block) const;
  void measure_demand(const Attention::Step& step, size_t index) const;

  const Kernels& kernels_;
  const Shape& shape_;
  std::span<const LayerWeights> layers_;
  const Policy& policy_;
  size_t lossless_;
  HeadTables tables_;
  Attention attention_;
  Rebalancer rebalancer_;
  Votes votes_;
  std::span<ThreadScratch> threads_;  // Or one for each head of a layer, if those are fewer.
};

// What the attention of a layer with a cache is about to read. Rows are the tokens of the pass, run
// after run.
struct LayerInput {
  size_t layer;
  size_t rows;
  const Rows& residual;
  const Projections& projections;  // Before RoPE.
};

// A way to look inside the forward pass, for calibration and analysis.
class Probe {
 public:
  // Every thread of the team calls it, so it does its work through Worker::share. It must not
  // throw, nor read outside those calls what they write.
  virtual void look(Worker& worker, const LayerInput& input) = 0;
  // The same, once the projections hold only the attention's output. It may change that.
  virtual void look_after(Worker& /*worker*/, const LayerInput& /*input*/) {}

 protected:
  ~Probe() = default;
};

}  // namespace shears
