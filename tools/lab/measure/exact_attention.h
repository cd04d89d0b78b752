// Attention over a whole text in f32, which shows every weight that the engine's own keeps hidden.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/decode/self_attention.h"
#include "tools/lab/measure/laid_out.h"

namespace shears {

// What one query head made of the text, at one position.
struct Query {
  size_t layer;
  size_t head;
  size_t row;  // In the pass.
  size_t position;
  std::span<const float> attention;  // [token], filled with zeros to a whole tile.
};

// Calls `work(block)` for the blocks that cover the first `tokens`.
template <class Work>
void for_each_block(size_t tokens, Work work) {
  for (size_t first = 0; first < tokens; first += kBlockSlots) {
    work(SlotBlock{first, divide_up(std::min(kBlockSlots, tokens - first), kTileSlots)});
  }
}

class ExactAttention {
 public:
  ExactAttention(const Shape& shape, const EngineOptions& options, size_t tokens);

  // The size of its keys and values.
  static uint64_t bytes(const Shape& shape, size_t tokens);

  // Adds a pass that starts at `position`, and calls `see(query)` for each of its queries. Those of
  // one head all come to one thread, in order.
  template <class See>
  void attend(Worker& worker, const LayerInput& input, size_t position, See see) {
    append(worker, input, position);
    worker.share(shape_.heads, [&](size_t head) {
      Scratch& scratch = scratch_[worker.index()];
      for (size_t row = 0; row < input.rows; ++row) {
        if (row % kBatch == 0) score_batch(input, head, row, position + row, scratch);
        see(Query{input.layer, head, row, position + row,
                  softmax(row % kBatch, position + row + 1,
                          shape_.layer(input.layer).window.value_or(0), scratch)});
      }
    });
  }

  // output[head_size] = the values that `query` sees, summed with `weights`, of its attention's
  // size.
  void weighted_sum(const Query& query, std::span<const float> weights, float* output);

 private:
  // The queries that share one pass over the keys.
  static constexpr size_t kBatch = 16;

  struct Scratch {
    std::vector<float> queries;      // [kBatch][head_size]
    std::vector<float> scores;       // [block][kBatch][kBlockSlots]
    std::vector<SoftmaxPart> parts;  // [block]
    std::vector<float> attention;    // [token]
  };

  void append(Worker& worker, const LayerInput& input, size_t position);
  void score_batch(const LayerInput& input, size_t head, size_t first_row, size_t position,
                   Scratch& scratch);
  std::span<const float> softmax(size_t row, size_t tokens, size_t window, Scratch& scratch) const;
  SlotVectors vectors_of(std::vector<float>& all, size_t layer, size_t kv_head) const;

  const Kernels& kernels_;
  Shape shape_;
  size_t slots_;  // Token i lies in slot i.
  LaidOut<RopeTable> rope_;
  std::vector<float> keys_;  // [KV head of the model][slots * head_size]
  std::vector<float> values_;
  std::vector<Scratch> scratch_;  // One for each thread.
};

}  // namespace shears
