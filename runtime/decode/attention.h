// Attention over a conversation's slots, a step at a time, so that the budget holds in a prompt.
//
// Threads share a step by fixed blocks of slots, whose parts are merged in order. Each position
// sees only the slots that were live when its turn came. So neither the thread count nor the way
// tokens are divided into chunks can change a bit of the result, or an eviction.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/limits.h"
#include "runtime/base/team.h"
#include "runtime/cache/cache.h"
#include "runtime/cache/eviction.h"
#include "runtime/decode/far_keys.h"
#include "runtime/decode/options.h"
#include "runtime/decode/questions.h"
#include "runtime/decode/rotations.h"
#include "runtime/decode/rows.h"

namespace shears {

// A layer's projections of a chunk. Attention leaves its output in place of the queries.
struct Projections {
  Projections(Arena& arena, const Shape& shape, size_t rows)
      : queries(arena, rows, shape.heads * shape.head_size),
        keys(arena, rows, shape.kv_heads * shape.head_size),
        values(arena, rows, shape.kv_heads * shape.head_size) {}

  Rows queries;
  Rows keys;
  Rows values;
};

class Attention {
 public:
  Attention(Arena& arena, const Shape& shape, const Budget& budget, const EngineOptions& options);
  void build() const;

  // Says which position a row of the coming chunk has.
  void set_position(size_t row, uint64_t position) const {
    rotations_.set(row, static_cast<int64_t>(position));
  }

  // Adds `tokens` rows from `first_row` to one layer of the cache, and attends with them.
  void attend(Worker& worker, const Cache& cache, size_t layer, const Projections& chunk,
              size_t first_row, size_t tokens) const;

  // Attends with the questions, which are all the rows of `chunk`, each as if it came next. They
  // add no slots and no counts, and replace the layer's votes.
  void ask(Worker& worker, const Cache& cache, size_t layer, const Projections& chunk,
           const Questions& questions) const;

  // Turns the keys of the last `count` pinned slots by `distance` positions, on the caller's
  // thread.
  void turn_last_pins(const Cache& cache, size_t count, int64_t distance) const;

 private:
  struct ThreadScratch {
    Evictor evictor;
    FarKeys far_keys;
  };
  // In all of these, rows are [position in the step][query head of the group].
  struct HeadScratch {
    std::span<float> queries;      // [rows][head_size]
    std::span<float> far_queries;  // The same, turned as if they stood at the end of the reach,
    std::span<float> pin_queries;  // and where they stand for the moved pins.
  };
  struct BlockScratch {
    std::span<TileMask> live;      // [position][tile]
    std::span<float> weights;      // [rows][kBlockSlots]
    std::span<float> output;       // [rows][head_size]
    std::span<SoftmaxPart> parts;  // [rows]
    std::span<float> shares;       // [rows]: what turns weights into attention.
  };

  struct Block {
    const Head& head;
    SlotBlock slots;
  };

  // The first slots, once the query seems to them to stand still, with the rotation of that row.
  struct MovedPins {
    size_t count = 0;
    size_t row = 0;
  };

  // Up to kStep tokens of a run or of a question. A head's blocks are the conversation's, and then
  // the question's own.
  struct Step {
    size_t layer;
    std::span<Head> heads;
    std::span<Head> question_heads;  // Empty for a run.
    const Projections& chunk;
    size_t first_row;
    size_t tokens;
    uint64_t position;
    uint64_t held;  // The positions that `heads` have read, once this step is over.
    size_t pinned;
    MovedPins moved_pins;
    bool far = false;  // Whether any slot may need the far queries.
    std::array<uint32_t, limits::kHeads + 1> first_block{};  // Of each head, among all in use.

    Head& written(size_t head) const {
      return (question_heads.empty() ? heads : question_heads)[head];
    }
    size_t held_slots(size_t head) const;
    size_t held_blocks(size_t head) const { return divide_up(held_slots(head), kBlockSlots); }
    Block block(size_t head, size_t index) const;
  };

  MovedPins moved_pins(const Cache& cache, size_t layer, uint64_t position) const;
  // It calls `before(head)` first. Afterwards each block's scratch holds its attention.
  template <class Before>
  void run_step(Worker& worker, Step& step, Before before) const;
  // Calls `work(head, index)` for each block of a step that is under way.
  template <class Work>
  void share_blocks(Worker& worker, const Step& step, Work work) const;
  void observe(const Step& step, size_t head, size_t index) const;
  std::span<float> tallies_of(const Step& step, size_t head) const;
  void tally(const Step& step, size_t head, size_t index) const;
  void select(Worker& worker, const Step& step) const;

  // The arithmetic of a step, in attention_steps.cpp.
  std::span<const BlockScratch> blocks_of(const Step& step, size_t head) const;
  void write_slots(const Step& step, size_t head) const;
  void prepare_queries(const Step& step, size_t head, size_t token) const;
  void attend_block(const Step& step, size_t head, size_t index) const;
  void merge_blocks(const Step& step, size_t head, size_t token) const;

  const Kernels& kernels_;
  Shape shape_;
  const Policy& policy_;
  size_t reach_;
  size_t pin_reach_;
  size_t lossless_;

  Rotations rotations_;  // One for each row of a chunk, and then these two.
  size_t far_row_;
  size_t pin_row_;
  std::span<ThreadScratch> threads_;
  std::span<HeadScratch> heads_;
  std::span<BlockScratch> blocks_;
  std::span<Head> question_heads_;  // One layer's.
  std::span<float> tallies_;        // [block][slot]: the most attention that a question gave.
};

}  // namespace shears
