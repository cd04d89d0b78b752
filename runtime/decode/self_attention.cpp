#include "runtime/decode/self_attention.h"

#include <algorithm>
#include <numeric>

#include "runtime/base/assert.h"

namespace shears {
namespace {

float squared_length(std::span<const float> vector) {
  return std::transform_reduce(vector.begin(), vector.end(), vector.begin(), 0.0F);
}

// About how much a norm behind attention multiplies squared lengths, if the layer's output is as
// long as one position's `values` would make it.
float norm_gain(const LayerShape& layer, const LayerWeights& weights, const float* values) {
  float before = kMinMagnitude;
  for (size_t head = 0; head < layer.kv_heads; ++head) {
    before += weights.output_gains[head] *
              squared_length({values + head * layer.head_size, layer.head_size});
  }
  return squared_length(weights.attention_output_norm.gains.values) / before;
}

// How many of a step's first tokens are no draft.
size_t real_tokens(const Attention::Step& step) {
  if (step.speculation == nullptr) return step.tokens;
  return step.position == step.cache.position() ? 1 : 0;
}

size_t place_in_draft(const Attention::Step& step, size_t token) {
  return to_size(step.position + token - step.cache.position()) - 1;
}

}  // namespace

SelfAttention::SelfAttention(Arena& arena, const Shape& shape, const Budget& budget,
                             const EngineOptions& options, Checked min_scratch_bytes)
    : kernels_(*options.kernels),
      shape_(shape),
      policy_(budget.policy()),
      lossless_(budget.lossless_tokens()),
      tables_(arena.charge_to(Category::profile), budget.profile()),
      attention_(arena.charge_to(Category::scratch), shape, budget, options, min_scratch_bytes),
      rebalancer_(arena, shape, budget.pool(), kernels_),
      votes_(arena, shape, options, attention_.max_blocks()) {
  threads_ = arena.take_each<ThreadScratch>(std::min(options.threads, shape.kv_heads), [&](size_t) {
    return ThreadScratch{
        Evictor(arena, policy_.evicts() ? budget.slot_limit() : 0, shape.head_size),
        KeyRotator(arena, shape)};
  });
}

void SelfAttention::build(std::span<const LayerWeights> layers) {
  SHEARS_ASSERT(!policy_.guesses || layers.size() == shape_.layers);
  layers_ = layers;
  attention_.build(shape_);
  for (const ThreadScratch& thread : threads_) thread.rotator.build(shape_);
  tables_.build();
  for (size_t head = 0; policy_.guesses && head < shape_.all_kv_heads(); ++head) {
    const LayerShape layer = shape_.layer(shape_.layer_of(head));
    const size_t pairs = layer.head_size / 2;
    tables_.balance(head, layers_[shape_.layer_of(head)].balance.subspan(
                              (head - layer.first_kv_head) * pairs, pairs));
  }
}

void SelfAttention::prepare(Cache& cache, size_t run) const {
  if (cache.pool().is_due_at(cache.position())) {
    rebalancer_.rebalance(cache, shape_, tables_, threads_[0].evictor);
  }
  attention_.prepare(cache, run);
}

const SelfAttention::ThreadScratch& SelfAttention::scratch_for(const Worker& worker,
                                                               size_t head) const {
  return threads_[threads_.size() == shape_.kv_heads ? head : worker.index()];
}

void SelfAttention::attend(Worker& worker, const Cache& cache, size_t run, const LayerShape& layer,
                           const Projections& chunk, size_t first_row, size_t tokens,
                           const Speculation* speculation) const {
  for (size_t done = 0; done < tokens;) {
    const uint64_t position = cache.position() + done;
    Attention::Step step{.layer = layer,
                         .cache = cache,
                         .run = run,
                         .side_banks = {},
                         .chunk = chunk,
                         .first_row = first_row + done,
                         .tokens = std::min<size_t>(tokens - done, kStep - position % kStep),
                         .position = position,
                         .speculation = speculation};
    attention_.run(worker, step, tables_, [&](size_t head) {
      if (position % kStep == 0) make_room(step, head, scratch_for(worker, head));
    });
    if (policy_.observe != nullptr && position >= cache.first_counted()) {
      attention_.for_each_attended(worker, step, [&](const auto& block) { observe(step, block); });
    }
    done += step.tokens;
  }
}

void SelfAttention::attend_shared(Worker& worker, const Cache& cache, size_t run,
                                  const LayerShape& layer, const Projections& chunk,
                                  size_t first_row, size_t tokens, uint64_t end) const {
  SHEARS_ASSERT(tokens <= (end - 1) % kStep + 1);
  for (size_t done = 0; done < tokens;) {
    Attention::Step step{.layer = layer,
                         .cache = cache,
                         .run = run,
                         .side_banks = {},
                         .chunk = chunk,
                         .first_row = first_row + done,
                         .tokens = tokens - done,
                         .position = end - tokens + done,
                         .shared_end = end};
    attention_.run(worker, step, tables_, [](size_t) {});
    done += step.tokens;
  }
}

void SelfAttention::make_room(const Attention::Step& step, size_t index,
                              const ThreadScratch& scratch) const {
  Head& head = step.head(index);
  const StepStart start = step.cache.step_start(head, step.position);
  if (step.cache.votes_end_at(step.position)) {
    Head::for_each_bank(head, [](const Bank& bank, size_t) { bank.voted().clear(bank.slots()); });
  }
  if (step.position >= lossless_)
    votes_.keep_in_reach(shape_, step.layer, head, start, scratch.rotator);
  scratch.evictor.begin_step(kernels_, head, start);
  if (head.coarse.slots() == 0 || head.precise.free_slots() >= kStep) return;

  Coder coder(kernels_, shape_, step.layer, head.coarse.codebook());
  coarsen_oldest(kernels_, head, kStep - head.precise.free_slots(), start,
                 scratch.evictor.ranking(), coder, head.coarse);
}

void SelfAttention::observe(const Attention::Step& step, const Attention::Attended& block) const {
  const Head& head = step.head(block.head);
  if (head.holds_its_window()) return;
  const BlockAttention& all = block.rows;
  Observation seen{.position = step.position,
                   .live_slots = head.live_slots() - step.tokens + 1,
                   .counts = nullptr,
                   .attention = {all.weights, all.shares, step.layer.group(), all.tiles}};
  const size_t real = real_tokens(step);
  if (real > 0) observe_block(kernels_, policy_, block.bank, block.slots, seen, real);
  const size_t first_slot =
      (&block.bank == &head.precise ? 0 : head.precise.slots()) + block.slots.first;
  for (size_t t = real; t < step.tokens; ++t) {
    if (t > 0) seen = seen.of_next_position();  // Before a draft there is one real token at most.
    step.speculation->note_hits(kernels_, step.layer.first_kv_head + block.head, first_slot,
                                place_in_draft(step, t), seen);
  }
  const bool is_first = &block.bank == &head.precise && block.slots.first == 0;
  if (is_first && step.cache.pool().is_contested_at(step.position))
    measure_demand(step, block.head);
}

// A loss counts by its length beside that of the residual stream which it joins.
void SelfAttention::measure_demand(const Attention::Step& step, size_t index) const {
  Head& head = step.head(index);
  const LayerWeights& weights = layers_[step.layer.kv_layer];
  for (size_t t = 0; t < step.tokens; ++t) {
    const size_t row = step.first_row + t;
    float gain = weights.output_gains[index];
    if (!weights.attention_output_norm.empty()) {
      gain *= norm_gain(step.layer, weights, step.chunk.values[row]);
    }
    const float loss =
        attention_.loss_without_weak(index, t) * gain / step.chunk.residual_powers[row];
    if (t >= real_tokens(step)) {
      step.speculation->note_loss(step.layer.first_kv_head + index, place_in_draft(step, t), loss);
      continue;
    }
    add_to_demand(head, loss, head.live_slots() - step.later_than(t) - step.cache.pinned_in(head),
                  step.position + t - step.cache.pool().contest_start);
  }
}

void SelfAttention::ask(Worker& worker, const Cache& cache, const LayerShape& layer,
                        const Projections& chunk, const Questions& questions) const {
  SHEARS_ASSERT(!votes_.side_banks().empty());
  size_t row = 0;
  for (size_t i = 0; i < questions.size(); ++i) {
    for (size_t done = 0; done < questions[i].size();) {
      Attention::Step step{.layer = layer,
                           .cache = cache,
                           .run = 0,
                           .side_banks = votes_.side_banks(),
                           .chunk = chunk,
                           .first_row = row,
                           .tokens = std::min(kStep - done % kStep, questions[i].size() - done),
                           .position = cache.position() + done};
      attention_.run(worker, step, tables_, [&, first = done == 0](size_t head) {
        if (first) votes_.clear_side_bank(head, layer.head_size);
      });
      row += step.tokens;
      done += step.tokens;
      if (layer.window) continue;  // No vote can keep a token in a window.
      attention_.for_each_attended(worker, step,
                                   [&](const auto& block) { votes_.tally(step, block); });
      if (row < questions.tokens()) continue;
      worker.share(layer.kv_heads, [&](size_t head) {
        votes_.select(step, head, scratch_for(worker, head).evictor.ranking(), worker.index());
      });
    }
  }
}

void SelfAttention::place_late_pin(Cache& cache, int64_t distance) const {
  const size_t first = cache.pinned() - cache.end_late_pin();
  for (size_t index = 0; index < shape_.layers; ++index) {
    const LayerShape layer = shape_.layer(index);
    if (!layer.has_cache) continue;
    for (const Head& head : cache.heads_of(layer)) {
      for (size_t slot = first; slot < cache.pinned_in(head); ++slot) {
        threads_[0].rotator.rotate(kernels_, shape_, layer, head.precise, slot,
                                   slot - static_cast<uint64_t>(distance), slot);
      }
    }
  }
}

}  // namespace shears
