#include "runtime/decode/self_attention.h"

#include <algorithm>

#include "runtime/base/assert.h"

namespace shears {

SelfAttention::SelfAttention(Arena& arena, const Shape& shape, const Budget& budget,
                             const EngineOptions& options)
    : kernels_(*options.kernels),
      policy_(budget.policy()),
      lossless_(budget.lossless_tokens()),
      attention_(arena, shape, budget, options),
      votes_(arena, shape, options, attention_.max_blocks()) {
  threads_ = arena.take_each<ThreadScratch>(options.threads, [&](size_t) {
    const Evictor evictor(arena, policy_.evicts() ? budget.max_slots() : 0, shape.head_size);
    return ThreadScratch{evictor, KeyRotator(arena, shape, evictor.vectors())};
  });
}

void SelfAttention::build(const Shape& shape) const {
  attention_.build(shape);
  for (const ThreadScratch& thread : threads_) thread.rotator.build(shape);
}

void SelfAttention::attend(Worker& worker, const Cache& cache, const LayerShape& layer,
                           const Projections& chunk, size_t first_row, size_t tokens) const {
  const ThreadScratch& own = threads_[worker.index()];
  for (size_t done = 0; done < tokens;) {
    const uint64_t position = cache.position() + done;
    Attention::Step step{.layer = layer,
                         .cache = cache,
                         .side_heads = {},
                         .chunk = chunk,
                         .first_row = first_row + done,
                         .tokens = std::min<size_t>(tokens - done, kStep - position % kStep),
                         .position = position};
    attention_.run(worker, step, [&](size_t index) {
      if (position % kStep != 0) return;
      Head& head = step.head(index);
      const StepStart start = cache.step_start(head, position);
      if (position >= lossless_) votes_.keep_in_reach(layer, head, start, own.rotator);
      own.evictor.begin_step(kernels_, head, start);
    });
    if (policy_.observe != nullptr) {
      attention_.for_each_attended(worker, step, [&](const auto& block) { observe(step, block); });
    }
    done += step.tokens;
  }
}

// Shows the policy a block's attention, one position at a time.
void SelfAttention::observe(const Attention::Step& step, const Attention::Attended& block) const {
  Head& head = step.head(block.head);
  if (head.holds_its_window()) return;
  const size_t group = step.layer.group();
  const size_t live_before = head.live_slots() - step.tokens;
  for (size_t t = 0; t < step.tokens; ++t) {
    policy_.observe(kernels_, head,
                    {.position = step.position + t,
                     .live_slots = live_before + t + 1,
                     .first_slot = block.slots.first,
                     .attention = {block.rows.weights + t * group * kBlockSlots,
                                   block.rows.shares + t * group, group, block.slots.tiles}});
  }
}

void SelfAttention::ask(Worker& worker, const Cache& cache, const LayerShape& layer,
                        const Projections& chunk, const Questions& questions) const {
  SHEARS_ASSERT(!votes_.side_heads().empty());
  size_t row = 0;
  for (size_t i = 0; i < questions.size(); ++i) {
    for (size_t done = 0; done < questions[i].size(); done += kStep) {
      Attention::Step step{.layer = layer,
                           .cache = cache,
                           .side_heads = votes_.side_heads(),
                           .chunk = chunk,
                           .first_row = row,
                           .tokens = std::min(kStep, questions[i].size() - done),
                           .position = cache.position() + done};
      row += step.tokens;
      attention_.run(worker, step, [&](size_t head) {
        if (done == 0) step.side_heads[head].clear();
      });
      if (layer.window) continue;  // No vote can keep a token in a window.
      attention_.for_each_attended(worker, step,
                                   [&](const auto& block) { votes_.tally(step, block); });
      if (row < questions.tokens()) continue;
      worker.share(layer.kv_heads, [&](size_t head) {
        votes_.select(step, head, threads_[worker.index()].evictor.ranking(), worker.index());
      });
    }
  }
}

void SelfAttention::place_late_pin(Cache& cache, const Shape& shape, int64_t distance) const {
  const size_t first = cache.pinned() - cache.end_late_pin();
  for (size_t index = 0; index < shape.layers; ++index) {
    const LayerShape layer = shape.layer(index);
    for (const Head& head : cache.heads_of(layer)) {
      for (size_t slot = first; slot < cache.pinned_in(head); ++slot) {
        threads_[0].rotator.rotate(kernels_, layer, head, slot, distance);
      }
    }
  }
}

}  // namespace shears
