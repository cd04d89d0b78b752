// The arithmetic of attention for one step: it appends the step's keys and values, scores the
// segments of each head, and merges the results.
//
// Threads share a step by fixed blocks of slots, whose parts are merged in order. Each position
// sees only the slots that were live when its turn came. So neither the thread count nor the way
// tokens are divided into chunks can change a bit of the result, or an eviction.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/limits.h"
#include "runtime/base/system/team.h"
#include "runtime/cache/cache.h"
#include "runtime/cache/head_tables.h"
#include "runtime/decode/coarse_attention.h"
#include "runtime/decode/options.h"
#include "runtime/decode/rope.h"
#include "runtime/decode/rows.h"
#include "runtime/decode/speculation.h"

namespace shears {

// A layer's projections of a chunk, and what attention makes of them.
struct Projections {
  Projections(Arena& arena, const Shape& shape, size_t rows)
      : queries(arena, rows, shape.heads * shape.head_size),
        keys(arena, rows, shape.kv_heads * shape.head_size),
        values(arena, rows, shape.kv_heads * shape.head_size),
        attention_output(queries),
        residual_powers(arena.take<float>(rows)) {}

  Rows queries;
  Rows keys;
  Rows values;
  Rows attention_output;  // It reuses the memory of the queries, which are spent by then.
  std::span<float> residual_powers;  // The mean square of each row of the residual stream.
};

class Attention {
 public:
  // Up to kStep tokens that follow each other. RoPE has not yet rotated them.
  struct Step {
    const LayerShape& layer;
    const Cache& cache;
    size_t run;  // Its number among those of the pass.
    // If there are any, the tokens go into these banks and leave the cache's as they are.
    std::span<Bank> side_banks;
    const Projections& chunk;
    size_t first_row;
    size_t tokens;  // run() lowers it to what the scratch has room for.
    uint64_t position;
    // For a layer that shares another's keys and values: the tokens that the cache has by now.
    std::optional<uint64_t> shared_end{};
    // If it is set, all tokens but that at the cache's position are a draft.
    const Speculation* speculation = nullptr;
    std::array<uint32_t, limits::kHeads + 1> first_block{};  // Of each head. run() sets them.

    Head& head(size_t index) const { return cache.heads_of(layer)[index]; }
    // How many tokens the cache has beyond one of these.
    size_t later_than(size_t token) const {
      return to_size(shared_end.value_or(position + tokens) - position) - 1 - token;
    }
  };

  // What a step's queries gave to one block of a cache's head.
  struct Attended {
    size_t head;
    const Bank& bank;
    SlotBlock slots;
    BlockAttention rows;  // [position in the step][query head of the group]
  };

  Attention(Arena& arena, const Shape& shape, const Budget& budget, const EngineOptions& options,
            Checked min_scratch_bytes);
  void build(const Shape& shape) const;

  // Call it before a pass, for each of its runs.
  void prepare(const Cache& cache, size_t run) const;

  // Its rows are those of the chunk.
  const RopeTable& rope() const { return rope_; }
  // The most blocks that the heads of any layer have together.
  size_t max_blocks() const { return max_blocks_; }
  // It holds nothing between passes.
  std::span<std::byte> scratch() const { return blocks_; }

  // One thread calls `make_room(head)`, before the step's tokens are appended to that head.
  template <class MakeRoom>
  void run(Worker& worker, Step& step, const HeadTables& tables, MakeRoom make_room) const {
    number_blocks(step);
    // A head is too large an item: there may be few, and one may be far the largest. So only its
    // new slots are left to one thread. RoPE rotates keys once, as the cache keeps them, and
    // queries for each segment that they meet.
    const size_t items = step.layer.kv_heads * step.tokens;
    worker.share(items, [&](size_t item) {
      const size_t head = item / step.tokens;
      rotate_queries(step, head, item % step.tokens);
      if (item % step.tokens > 0) return;
      make_room(head);
      for (size_t token = 0; token < step.tokens; ++token) {
        if (!step.shared_end) append(step, head, token, tables);
        show_slots(step, head, token);
      }
    });
    share_blocks(worker, step, [&](size_t head, size_t index) { attend_block(step, head, index); });
    worker.share(items, [&](size_t item) {
      merge_blocks(step, item / step.tokens, item % step.tokens, tables);
    });
  }

  // After run(), calls `see(attended)` for each block of the cache, on some thread.
  template <class See>
  void for_each_attended(Worker& worker, const Step& step, See see) const {
    share_blocks(worker, step, [&](size_t head, size_t index) {
      const auto [source, slots] = segments_of(step, head).block(index);
      if (is_side_bank(step, head, source)) return;
      const BlockScratch scratch = scratch_of(step, step.first_block[head] + index);
      const size_t rows = step.tokens * step.layer.group();
      see(Attended{head, source, slots, {scratch.weights, scratch.shares, rows, slots.tiles}});
    });
  }

  // After run(), in a pool that is contested: about how much one position's output would change
  // without the head's weak slots, as a squared length.
  float loss_without_weak(size_t head, size_t token) const { return losses_[head * kStep + token]; }

 private:
  // In both of these, rows are [position in the step][query head of the group].
  // [kind of segment][rows][head_size]: a head's queries, rotated as that segment meets them.
  using HeadQueries = std::array<std::span<float>, Segment::kKinds>;
  struct BlockScratch {
    // The same for the block that is that many later.
    BlockScratch later(size_t blocks) const;

    size_t stride;       // In bytes.
    float* weights;      // [rows][kBlockSlots]
    float* output;       // [rows][head_size]
    SoftmaxPart* parts;  // [rows]
    Moments* weak;       // [rows]: those of the weights of weak slots.
    float* shares;       // [rows]: what turns weights into attention.
    TileMask* live;      // [position][tile]
  };

  static bool is_side_bank(const Step& step, size_t head, const Bank& bank) {
    return !step.side_banks.empty() && &bank == &step.side_banks[head];
  }
  static bool watches_weak_slots(const Step& step, size_t head) {
    return step.side_banks.empty() &&
           step.cache.step_start(step.head(head), step.position).marks_weak;
  }

  // Calls `work(head, index)` for each block of a step.
  template <class Work>
  void share_blocks(Worker& worker, const Step& step, Work work) const {
    const auto firsts = std::span(step.first_block).first(step.layer.kv_heads + 1);
    worker.share(firsts.back(), [&](size_t block) {
      const size_t head = std::ranges::upper_bound(firsts, block) - firsts.begin() - 1;
      work(head, block - firsts[head]);
    });
  }

  Segments segments_of(const Step& step, size_t head) const;
  BlockScratch scratch_of(const Step& step, size_t block) const;
  std::span<float> queries_for(const Segment& segment, size_t head) const;
  size_t rope_row(QueryPosition query, size_t own_row) const;
  CoarseAttention::Place coarse_place(const Step& step, size_t head, const Segment& segment) const;
  void number_blocks(Step& step) const;
  void append(const Step& step, size_t head, size_t token, const HeadTables& tables) const;
  void show_slots(const Step& step, size_t head, size_t token) const;
  void rotate_queries(const Step& step, size_t head, size_t token) const;
  void attend_block(const Step& step, size_t head, size_t index) const;
  void merge_blocks(const Step& step, size_t head, size_t token, const HeadTables& tables) const;

  const Kernels& kernels_;
  bool has_far_keys_;
  size_t chunk_rows_;
  size_t pin_reach_;
  size_t max_positions_;  // Of a step that are attended at once.
  size_t max_blocks_;
  RopeTable rope_;  // The rows of a chunk, and then one for each fixed position of a query.
  CoarseAttention coarse_;
  std::span<HeadQueries> queries_;
  std::span<float> losses_;  // [head][position in the step]
  // The scratch of blocks. Each takes `block_bytes_` for each position.
  size_t block_bytes_;
  size_t block_positions_;
  std::span<std::byte> blocks_;
};

}  // namespace shears
