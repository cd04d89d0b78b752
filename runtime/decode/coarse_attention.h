// Scores and weighted sums over a coarse bank. Its codes lack the head's mean key and mean value
// (see runtime/cache/coder.h), and this gives both back.
//
// A query's product with the mean key depends only on how many epochs before it a key lies. So it
// is found once for each epoch, and each slot looks its own up.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/cache/coder.h"
#include "runtime/decode/options.h"
#include "runtime/decode/rope.h"

namespace shears {

class CoarseAttention {
 public:
  // One segment of a head's coarse bank.
  struct Place {
    const LayerShape& layer;
    const Bank& bank;
    size_t head;  // In the layer.
    size_t run;
    bool far;
    uint64_t now;  // No key of the text is newer, and the run's pass is all in the epoch of this.
  };

  // It takes nothing unless the pool has codes.
  CoarseAttention(Arena& arena, const Shape& shape, const PoolPlan& pool,
                  const EngineOptions& options, size_t positions);
  void build(const Shape& shape) const;
  // Call it before a pass, for each run, which starts at `position`.
  void prepare(size_t run, uint64_t position) const;

  // Both take the queries of a step's `token`, as [query head][head_size]: the first once RoPE has
  // rotated them, and the second once they have taken the Hadamard transform too.
  void find_offsets(const Place& place, size_t token, const float* rotated) const;
  void take_queries(const Place& place, size_t token, const float* transformed) const;
  // As SlotKernels::score does, for those queries.
  void score(const Place& place, SlotBlock block, size_t rows, const TileMask* only,
             float* scores) const;
  // As SlotKernels::weighted_sum does, but without the mean value.
  void weighted_sum(const Bank& bank, SlotBlock block, const float* weights, size_t rows,
                    float* output) const;
  // `share` is all the attention that the bank got.
  static void add_mean_value(const Bank& bank, float share, float* output);

 private:
  struct Queries {
    std::span<int8_t> bytes;     // [rows][head_size]
    std::span<RowScale> scales;  // [rows]
    std::span<float> offsets;    // [rows][epoch]
  };

  const Queries& queries_of(const Place& place) const {
    return queries_[place.head][place.far ? 1 : 0];
  }
  uint64_t newest_position(const Place& place) const { return place.far ? reach_ - 1 : place.now; }
  size_t epochs_of(const Place& place) const;
  SlotVectors angles_of(RopeKind kind, size_t head_size) const;

  const Kernels& kernels_;
  Epochs epochs_;
  size_t reach_;
  size_t far_row_;
  RopeTable middles_;  // Of the epoch of each run, and then of that in which the reach ends.
  // For each kind of RoPE, the cosine and sine of each pair at each number of epochs, as f32 keys.
  std::array<std::span<float>, 2> angles_;
  std::span<std::array<Queries, 2>> queries_;  // For each head: those for text, and for far keys.
};

}  // namespace shears
