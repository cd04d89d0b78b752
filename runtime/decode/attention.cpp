#include "runtime/decode/attention.h"

#include <algorithm>

namespace shears {
namespace {

static_assert(limits::kQuestionTokens <= kBlockSlots, "a question's slots are one block");

size_t max_blocks_in_a_layer(const Shape& shape, const Budget& budget) {
  size_t max = 0;
  for (size_t layer = 0; layer < shape.layers; ++layer) {
    size_t blocks = 0;
    for (size_t head = 0; head < shape.kv_heads; ++head) {
      blocks += divide_up(budget.slots(layer, head), kBlockSlots);
    }
    max = std::max(max, blocks);
  }
  return max;
}

// A small model overlooks what lies thousands of tokens back. So pins seem no further away than
// in a conversation that just fills the budget.
size_t pin_reach_of(const Shape& shape, const Budget& budget, const EngineOptions& options) {
  constexpr size_t kMinReach = 512;
  const size_t max = key_reach_of(shape);
  const size_t filled =
      std::max({kMinReach, budget.mean_slots(), budget.lossless_tokens(), budget.pinnable() + 1});
  return options.near_pins && filled < max ? std::min(max, round_up_to_tile(filled)) : max;
}

}  // namespace

Attention::Attention(Arena& arena, const Shape& shape, const Budget& budget,
                     const EngineOptions& options)
    : kernels_(*options.kernels),
      shape_(shape),
      policy_(budget.policy()),
      reach_(key_reach_of(shape)),
      pin_reach_(pin_reach_of(shape, budget, options)),
      lossless_(budget.lossless_tokens()),
      rotations_(arena, shape, options.rows() + 2),
      far_row_(options.rows()),
      pin_row_(options.rows() + 1) {
  const bool asks = options.question_tokens > 0;
  const size_t positions = std::min(kStep, options.rows());
  const size_t rows = positions * shape.group();
  threads_ = arena.take_each<ThreadScratch>(options.threads, [&](size_t) {
    const size_t slots = policy_.evicts() ? budget.max_slots() : 0;
    return ThreadScratch{Evictor(arena, slots, shape.head_size, asks ? reach_ : 0),
                         FarKeys(arena, shape)};
  });
  heads_ = arena.take_each<HeadScratch>(shape.kv_heads, [&](size_t) {
    return HeadScratch{.queries = arena.take<float>(rows * shape.head_size),
                       .far_queries = arena.take<float>(asks ? rows * shape.head_size : 0),
                       .pin_queries = arena.take<float>(rows * shape.head_size)};
  });
  question_heads_ = arena.take_each<Head>(asks ? shape.kv_heads : 0, [&](size_t) {
    const size_t tokens = std::min(options.question_tokens, limits::kQuestionTokens);
    return Head(arena,
                {round_up_to_tile(tokens), shape.head_size, SlotType::f32, SlotType::f32, 0});
  });
  const size_t blocks = max_blocks_in_a_layer(shape, budget) + (asks ? shape.kv_heads : 0);
  tallies_ = arena.take<float>(asks ? blocks * kBlockSlots : 0);
  blocks_ = arena.take_each<BlockScratch>(blocks, [&](size_t) {
    return BlockScratch{.live = arena.take<TileMask>(positions * kBlockTiles),
                        .weights = arena.take<float>(rows * kBlockSlots),
                        .output = arena.take<float>(rows * shape.head_size),
                        .parts = arena.take<SoftmaxPart>(rows),
                        .shares = arena.take<float>(rows)};
  });
}

void Attention::build() const {
  rotations_.build(shape_);
  set_position(far_row_, reach_ - 1);
  set_position(pin_row_, pin_reach_ - 1);
  for (const ThreadScratch& thread : threads_) thread.far_keys.build(shape_);
}

template <class Work>
void Attention::share_blocks(Worker& worker, const Step& step, Work work) const {
  const auto firsts = std::span(step.first_block).first(shape_.kv_heads + 1);
  worker.share(firsts.back(), [&](size_t block) {
    const size_t head = std::ranges::upper_bound(firsts, block) - firsts.begin() - 1;
    work(head, block - firsts[head]);
  });
}

// The first tokens that a policy spares by itself hold no facts, so they only stay within reach.
Attention::MovedPins Attention::moved_pins(const Cache& cache, size_t layer,
                                           uint64_t position) const {
  const bool is_near = cache.asked_pins() + cache.late_pins() > 0;
  if (!policy_.evicts() || position < (is_near ? pin_reach_ : reach_)) return {};
  return {cache.placed_pins_in(layer), is_near ? pin_row_ : far_row_};
}

template <class Before>
void Attention::run_step(Worker& worker, Step& step, Before before) const {
  const bool votes = !question_heads_.empty() && !shape_.windowed[step.layer];
  step.far = votes && step.position > FarKeys::age(reach_);
  for (size_t head = 0; head < shape_.kv_heads; ++head) {
    const size_t blocks = step.held_blocks(head) + (step.question_heads.empty() ? 0 : 1);
    step.first_block[head + 1] = step.first_block[head] + static_cast<uint32_t>(blocks);
  }

  // A head is too large an item: there may be few, and one may be far the largest. So only its
  // eviction and its new slots are left to one thread.
  const size_t heads = shape_.kv_heads;
  worker.share(heads * step.tokens, [&](size_t item) {
    const size_t head = item / step.tokens;
    const size_t token = item % step.tokens;
    prepare_queries(step, head, token);
    if (token > 0) return;
    before(head);
    write_slots(step, head);
  });
  share_blocks(worker, step, [&](size_t head, size_t index) { attend_block(step, head, index); });
  worker.share(heads * step.tokens,
               [&](size_t item) { merge_blocks(step, item / step.tokens, item % step.tokens); });
}

void Attention::attend(Worker& worker, const Cache& cache, size_t layer, const Projections& chunk,
                       size_t first_row, size_t tokens) const {
  ThreadScratch& own = threads_[worker.index()];
  for (size_t done = 0; done < tokens;) {
    const uint64_t position = cache.position() + done;
    const size_t count = std::min<size_t>(tokens - done, kStep - position % kStep);
    Step step{.layer = layer,
              .heads = cache.layer(layer),
              .question_heads = {},
              .chunk = chunk,
              .first_row = first_row + done,
              .tokens = count,
              .position = position,
              .held = position + count,
              .pinned = cache.pinned_in(layer),
              .moved_pins = moved_pins(cache, layer, position)};
    const auto make_room = [&](size_t head) {
      if (position % kStep != 0) return;
      const StepStart start{policy_, position, step.pinned, reach_};
      if (position >= lossless_) own.far_keys.rescue(kernels_, layer, step.heads[head], start);
      own.evictor.begin_step(kernels_, step.heads[head], start);
    };
    run_step(worker, step, make_room);
    if (policy_.observe != nullptr) {
      share_blocks(worker, step, [&](size_t head, size_t block) { observe(step, head, block); });
    }
    done += count;
  }
}

void Attention::ask(Worker& worker, const Cache& cache, size_t layer, const Projections& chunk,
                    const Questions& questions) const {
  size_t row = 0;
  for (size_t i = 0; i < questions.size(); ++i) {
    for (size_t done = 0; done < questions[i].size(); done += kStep) {
      Step step{.layer = layer,
                .heads = cache.layer(layer),
                .question_heads = question_heads_,
                .chunk = chunk,
                .first_row = row,
                .tokens = std::min(kStep, questions[i].size() - done),
                .position = cache.position() + done,
                .held = cache.position(),
                .pinned = cache.pinned_in(layer),
                .moved_pins = moved_pins(cache, layer, cache.position() + done)};
      row += step.tokens;
      const auto forget_last_question = [&](size_t head) {
        if (done == 0) question_heads_[head].clear();
      };
      run_step(worker, step, forget_last_question);
      if (shape_.windowed[layer]) continue;  // No vote can keep a token in a window.
      share_blocks(worker, step, [&](size_t head, size_t block) { tally(step, head, block); });
      if (row == questions.tokens()) select(worker, step);
    }
  }
}

void Attention::turn_last_pins(const Cache& cache, size_t count, int64_t distance) const {
  for (size_t layer = 0; layer < shape_.layers; ++layer) {
    if (shape_.windowed[layer]) continue;
    for (const Head& head : cache.layer(layer)) {
      for (size_t slot = cache.pinned() - count; slot < cache.pinned(); ++slot) {
        threads_[0].far_keys.turn(kernels_, layer, head, slot, distance);
      }
    }
  }
}

void Attention::observe(const Step& step, size_t head, size_t index) const {
  if (step.heads[head].holds_its_window()) return;
  const BlockScratch& scratch = blocks_of(step, head)[index];
  const SlotBlock slots = step.block(head, index).slots;
  const size_t group = shape_.group();
  const size_t live_before = step.heads[head].live_slots() - step.tokens;
  for (size_t t = 0; t < step.tokens; ++t) {
    policy_.observe(kernels_, step.heads[head],
                    {.position = step.position + t,
                     .live_slots = live_before + t + 1,
                     .first_slot = slots.first,
                     .attention = {&scratch.weights[t * group * kBlockSlots],
                                   &scratch.shares[t * group], group, slots.tiles}});
  }
}

std::span<float> Attention::tallies_of(const Step& step, size_t head) const {
  return tallies_.subspan(step.first_block[head] * kBlockSlots, step.held_slots(head));
}

void Attention::tally(const Step& step, size_t head, size_t index) const {
  if (index >= step.held_blocks(head)) return;
  const BlockScratch& scratch = blocks_of(step, head)[index];
  const SlotBlock slots = step.block(head, index).slots;
  float* max = &tallies_of(step, head)[slots.first];
  if (step.first_row == 0) std::fill_n(max, slots.tiles * kTileSlots, 0.0F);
  kernels_.peak_attention(
      {scratch.weights.data(), scratch.shares.data(), step.tokens * shape_.group(), slots.tiles},
      max);
}

void Attention::select(Worker& worker, const Step& step) const {
  const StepStart start{policy_, step.held, step.pinned, reach_};
  worker.share(shape_.kv_heads, [&](size_t head) {
    threads_[worker.index()].evictor.select(kernels_, step.heads[head], tallies_of(step, head),
                                            start);
  });
}

}  // namespace shears
