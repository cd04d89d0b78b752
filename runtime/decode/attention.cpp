#include "runtime/decode/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>

#include "runtime/base/assert.h"
#include "runtime/base/finite.h"
#include "runtime/cache/summary.h"

namespace shears {
namespace {

static_assert(limits::kQuestionTokens <= kBlockSlots, "a side bank is one block");

// The positions of a step that attend at once. More would not be faster, and need more scratch.
constexpr size_t kPositionsAtOnce = 8;

// What a head's weak slots have in common adds up over all of them, and the rest only by squares.
// Its summary makes up for most of the first.
constexpr float kCommonShare = 0.01F;

// The most that any layer has, if each head has `slots_of(its layout)`.
template <class SlotsOf>
size_t max_blocks_in_a_layer(const Shape& shape, const Budget& budget, size_t more_for_each,
                             SlotsOf slots_of) {
  size_t max = 0;
  for (size_t layer = 0; layer < shape.layers; ++layer) {
    size_t blocks = 0;
    for (size_t head = 0; head < shape.layer(layer).own_kv_heads(); ++head) {
      blocks += divide_up(slots_of(budget.layout(layer, head)), kBlockSlots) + more_for_each;
    }
    max = std::max(max, blocks);
  }
  return max;
}

// Clears the marks of the slots outside the sliding window of the query at `position`.
void hide_old_slots(const Bank& bank, SlotBlock block, uint64_t position, size_t window,
                    TileMask* masks) {
  const SlotSet seen(masks);
  for (size_t i = 0; i < block.tiles * kTileSlots; ++i) {
    if (bank.age(block.first + i, position) >= window) seen.set(i, false);
  }
}

// The same for the tokens that follow the query in its step. No slot has a number above its token's
// position. In a head that `reuses` its slots, those tokens also seem older than any can be.
void hide_later_slots(const Bank& bank, SlotBlock block, uint64_t position, size_t pinned,
                      bool reuses, TileMask* masks) {
  const SlotSet seen(masks);
  for (size_t i = 0; i < block.tiles * kTileSlots; ++i) {
    const size_t slot = block.first + i;
    const bool has_age = reuses && slot >= pinned && !bank.far().has(slot);
    if (slot > position || (has_age && bank.age(slot, position) > limits::kReach))
      seen.set(i, false);
  }
}

// The tokens that the cache's own banks hold. Those of a question lie in side banks.
uint64_t cached_tokens(const Attention::Step& step) {
  return step.side_banks.empty() ? step.position + step.tokens : step.cache.position();
}

}  // namespace

Attention::Attention(Arena& arena, const Shape& shape, const Budget& budget,
                     const EngineOptions& options, Checked min_scratch_bytes)
    : kernels_(*options.kernels),
      has_far_keys_(options.question_tokens > 0),
      chunk_rows_(options.rows()),
      pin_reach_(pin_reach_of(shape, budget)),
      max_positions_(std::min(kPositionsAtOnce, chunk_rows_)),
      rope_(arena, shape, chunk_rows_ + 2),
      coarse_(arena, shape, budget.pool(), options, max_positions_) {
  const size_t rows = max_positions_ * shape.group();
  queries_ = arena.take_each<HeadQueries>(shape.kv_heads, [&](size_t) {
    HeadQueries queries;
    for (size_t kind = 0; kind < queries.size(); ++kind) {
      const bool needed = has_far_keys_ || kind != static_cast<size_t>(Segment::Kind::far);
      queries[kind] = arena.take<float>(needed ? rows * shape.head_size : 0);
    }
    return queries;
  });
  losses_ = arena.take<float>(budget.policy().guesses ? shape.kv_heads * kStep : 0);

  const PoolPlan& pool = budget.pool();
  const size_t sides = has_far_keys_ ? 1 : 0;
  const size_t first_blocks =
      max_blocks_in_a_layer(shape, budget, sides, std::mem_fn(&BankLayout::slots));
  max_blocks_ = max_blocks_in_a_layer(
      shape, budget, sides + (pool.has_codes ? 1 : 0),
      [&](const BankLayout& own) { return pool.has(own) ? pool.max_slots_of(own) : own.slots; });
  // A layer whose heads have grown takes fewer positions at once. With a profile they grow more.
  const size_t halves = !budget.is_pool() ? 0 : budget.profile() ? 3 : 2;
  const size_t positions = std::max(max_positions_, std::min(kStep, chunk_rows_) * halves / 2);
  block_positions_ = std::max(first_blocks * positions, max_blocks_);
  const size_t row_bytes = (kBlockSlots + shape.head_size + 1) * sizeof(float) +
                           sizeof(SoftmaxPart) + (budget.policy().guesses ? sizeof(Moments) : 0);
  block_bytes_ = shape.group() * row_bytes + sizeof(BlockMask);
  const Checked bytes = Checked(block_positions_) * block_bytes_ + max_blocks_ * Arena::kAlignment;
  blocks_ = arena.take<std::byte>(std::max(bytes.value(), min_scratch_bytes.value()));
}

void Attention::build(const Shape& shape) const {
  rope_.build(shape);
  rope_.set(rope_row(QueryPosition::end_of_reach, 0),
            static_cast<int64_t>(key_reach_of(shape) - 1));
  rope_.set(rope_row(QueryPosition::end_of_pin_reach, 0), static_cast<int64_t>(pin_reach_ - 1));
  coarse_.build(shape);
}

void Attention::prepare(const Cache& cache, size_t run) const {
  if (cache.pool().is_contested_at(cache.position())) coarse_.prepare(run, cache.position());
}

size_t Attention::rope_row(QueryPosition query, size_t own_row) const {
  if (query == QueryPosition::own) return own_row;
  return chunk_rows_ + (query == QueryPosition::end_of_reach ? 0 : 1);
}

// No slot of a coarse bank is newer than the step, or for a question than the text before it.
CoarseAttention::Place Attention::coarse_place(const Step& step, size_t head,
                                               const Segment& segment) const {
  const uint64_t now = step.side_banks.empty() ? step.position : step.cache.position();
  return {step.layer, step.head(head).coarse, head, step.run, segment.kind == Segment::Kind::far,
          now};
}

Segments Attention::segments_of(const Step& step, size_t head) const {
  const uint64_t end = step.position + step.tokens;
  const uint64_t cached = cached_tokens(step);
  Segments segments = step.cache.segments(step.head(head), cached, step.position, has_far_keys_);
  if (!step.side_banks.empty()) {
    const Bank& side = step.side_banks[head];
    segments.add(
        {&side, Segment::Kind::text, QueryPosition::own, 0, side.used_slots(end - cached)});
  }
  return segments;
}

// Each block starts on a cache line, since threads write to neighbouring ones.
Attention::BlockScratch Attention::scratch_of(const Step& step, size_t block) const {
  const size_t rows = step.tokens * step.layer.group();
  const size_t stride =
      divide_up(step.tokens * block_bytes_, Arena::kAlignment) * Arena::kAlignment;
  SHEARS_ASSERT((block + 1) * stride <= blocks_.size());
  BlockScratch scratch{};
  scratch.stride = stride;
  scratch.weights = reinterpret_cast<float*>(&blocks_[block * stride]);
  scratch.output = scratch.weights + rows * kBlockSlots;
  scratch.parts = reinterpret_cast<SoftmaxPart*>(scratch.output + rows * step.layer.head_size);
  scratch.weak = reinterpret_cast<Moments*>(scratch.parts + rows);
  scratch.shares = reinterpret_cast<float*>(scratch.weak + (losses_.empty() ? 0 : rows));
  scratch.live = reinterpret_cast<TileMask*>(scratch.shares + rows);
  return scratch;
}

inline Attention::BlockScratch Attention::BlockScratch::later(size_t blocks) const {
  const auto move = [&]<class T>(T* part) {
    return reinterpret_cast<T*>(reinterpret_cast<std::byte*>(part) + blocks * stride);
  };
  return {stride, move(weights), move(output), move(parts), move(weak), move(shares), move(live)};
}

std::span<float> Attention::queries_for(const Segment& segment, size_t head) const {
  return queries_[head][static_cast<size_t>(segment.kind)];
}

// Any part of a step has the same blocks.
void Attention::number_blocks(Step& step) const {
  SHEARS_ASSERT(step.tokens > 0 && step.tokens <= kStep);
  SHEARS_ASSERT(step.first_row + step.tokens <= chunk_rows_);
  for (size_t head = 0; head < step.layer.kv_heads; ++head) {
    const size_t blocks = segments_of(step, head).blocks();
    step.first_block[head + 1] = step.first_block[head] + static_cast<uint32_t>(blocks);
  }
  const size_t blocks = step.first_block[step.layer.kv_heads];
  SHEARS_ASSERT(blocks <= max_blocks_);
  step.tokens = std::min({step.tokens, max_positions_, std::bit_floor(block_positions_ / blocks)});
}

// A side bank's slots take the Hadamard transform if the cache's do, since they meet the same
// queries and add to the same output.
void Attention::append(const Step& step, size_t head, size_t token,
                       const HeadTables& tables) const {
  const size_t size = step.layer.head_size;
  const size_t row = step.first_row + token;
  const Bank& cached = step.head(head).precise;
  Bank& written = step.side_banks.empty() ? step.head(head).precise : step.side_banks[head];
  float* key = step.chunk.keys[row] + head * size;
  float* value = step.chunk.values[row] + head * size;
  const size_t slot = written.claim(step.position + token);
  if (step.speculation != nullptr) {
    step.speculation->slots_of(step.layer.first_kv_head + head)[(step.position + token) % kStep] =
        static_cast<uint32_t>(slot);
    // Even a hidden slot's NaN would reach the real token. That row's logits keep it from use.
    const bool is_drafted = step.position + token > step.cache.position();
    if (is_drafted && !(all_finite({key, size}) && all_finite({value, size}))) {
      std::fill_n(key, size, 0.0F);
      std::fill_n(value, size, 0.0F);
    }
  }
  if (written.has_guesses()) {
    written.guesses()[slot] =
        tables.guess(step.layer.first_kv_head + head, {key, size}, {value, size});
  }
  rope_.rotate(kernels_, step.layer, row, key, key);
  hadamard_if_quantized(kernels_, cached.key_type(), key, size);
  hadamard_if_quantized(kernels_, cached.value_type(), value, size);
  kernels_.slots_of(written.key_type()).write_key(written.keys(), slot, key);
  kernels_.slots_of(written.value_type()).write_value(written.values(), slot, value);
}

// Notes which slots a token sees in each of the head's blocks.
void Attention::show_slots(const Step& step, size_t head, size_t token) const {
  const Segments segments = segments_of(step, head);
  const uint64_t position = step.position + token;
  for (size_t block = step.first_block[head]; block < step.first_block[head + 1]; ++block) {
    const auto [source, slots] = segments.block(block - step.first_block[head]);
    TileMask* seen = scratch_of(step, block).live + token * kBlockTiles;
    std::copy_n(source.live().masks_from(slots.first), slots.tiles, seen);
    if (step.layer.window) {
      hide_old_slots(source, slots, position, *step.layer.window, seen);
    } else if (step.shared_end && step.later_than(token) > 0 && !source.is_coarse()) {
      const StepStart start = step.cache.step_start(step.head(head), position);
      hide_later_slots(source, slots, position, start.pinned, start.policy.evicts(), seen);
    }
  }
}

void Attention::rotate_queries(const Step& step, size_t head, size_t token) const {
  const size_t size = step.layer.head_size;
  const size_t group = step.layer.group();
  const size_t row = step.first_row + token;
  const Head& own = step.head(head);
  for (const Segment& segment : segments_of(step, head)) {
    if (segment.bank != &own.precise) continue;  // The other banks share its rotated queries.
    float* rotated = &queries_for(segment, head)[token * group * size];
    for (size_t i = 0; i < group; ++i) {
      const float* query = step.chunk.queries[row] + (head * group + i) * size;
      rope_.rotate(kernels_, step.layer, rope_row(segment.query, row), query, rotated + i * size);
    }
    const bool meets_codes = own.coarse.slots() > 0 && segment.kind != Segment::Kind::pins;
    const CoarseAttention::Place place = coarse_place(step, head, segment);
    if (meets_codes) coarse_.find_offsets(place, token, rotated);
    for (size_t i = 0; i < group; ++i) {
      hadamard_if_quantized(kernels_, own.precise.key_type(), rotated + i * size, size);
    }
    if (meets_codes) coarse_.take_queries(place, token, rotated);
  }
}

void Attention::attend_block(const Step& step, size_t head, size_t index) const {
  const BlockScratch scratch = scratch_of(step, step.first_block[head] + index);
  const Segments segments = segments_of(step, head);
  const auto [source, slots] = segments.block(index);
  const size_t group = step.layer.group();
  const size_t rows = step.tokens * group;

  // Scoring a whole block is faster than scoring a part. So the first segment does that, and any
  // others overwrite the scores of their own slots.
  bool scored = false;
  for (const Segment& segment : segments) {
    if (segment.bank != &source || !segment.overlaps(slots)) continue;
    const BlockMask members = scored ? segment.members_in(slots) : BlockMask{};
    if (scored && members == BlockMask{}) continue;
    const TileMask* only = std::exchange(scored, true) ? members.data() : nullptr;
    if (source.is_coarse()) {
      coarse_.score(coarse_place(step, head, segment), slots, rows, only, scratch.weights);
      continue;
    }
    kernels_.slots_of(source.key_type())
        .score({.keys = source.keys(),
                .block = slots,
                .queries = queries_for(segment, head).data(),
                .rows = rows,
                .scale = step.layer.score_scale,
                .only = only,
                .scores = scratch.weights});
  }
  SHEARS_ASSERT(scored);

  for (size_t t = 0; t < step.tokens; ++t) {
    kernels_.softmax(&scratch.weights[t * group * kBlockSlots], group,
                     &scratch.live[t * kBlockTiles], slots.tiles, &scratch.parts[t * group]);
  }
  if (watches_weak_slots(step, head)) {
    kernels_.moments(scratch.weights, rows, source.weak().masks_from(slots.first), slots.tiles,
                     scratch.weak);
  }
  if (source.is_coarse()) {
    return coarse_.weighted_sum(source, slots, scratch.weights, rows, scratch.output);
  }
  kernels_.slots_of(source.value_type())
      .weighted_sum({source.values(), slots, scratch.weights, rows, scratch.output});
}

void Attention::merge_blocks(const Step& step, size_t head, size_t token,
                             const HeadTables& tables) const {
  const Head& own = step.head(head);
  const size_t size = step.layer.head_size;
  const size_t group = step.layer.group();
  const BlockScratch first = scratch_of(step, step.first_block[head]);
  const size_t blocks = step.first_block[head + 1] - step.first_block[head];
  // The blocks of a coarse bank follow the precise ones.
  const uint64_t cached = cached_tokens(step);
  const size_t first_coarse = divide_up(own.precise.used_slots(cached), kBlockSlots);
  const size_t end_coarse = first_coarse + divide_up(own.coarse.used_slots(cached), kBlockSlots);
  const bool measures = watches_weak_slots(step, head);
  const uint64_t seen_tokens =
      std::min<uint64_t>(step.position + token + 1, step.layer.window.value_or(step.cache.reach()));

  float* output = step.chunk.attention_output[step.first_row + token] + head * group * size;
  float loss = 0;
  for (size_t i = token * group; i < (token + 1) * group; ++i, output += size) {
    float peak = kNoPeak;
    for (size_t b = 0; b < blocks; ++b) peak = std::max(peak, first.later(b).parts[i].peak);
    float sum = 0;
    for (size_t b = 0; b < blocks; ++b) {
      const BlockScratch block = first.later(b);
      const float below = block.parts[i].peak - peak;
      block.shares[i] = below < -kSoftmaxRange ? 0 : std::exp(below);
      sum += block.shares[i] * block.parts[i].sum;
    }

    std::fill_n(output, size, 0.0F);
    float coarse = 0;
    Moments weak{0, 0};
    for (size_t b = 0; b < blocks; ++b) {
      const BlockScratch block = first.later(b);
      const float share = block.shares[i] /= sum;
      kernels_.add_scaled(&block.output[i * size], share, size, output);
      if (b >= first_coarse && b < end_coarse) coarse += share * block.parts[i].sum;
      // The square of a share this small would be subnormal, and slow.
      if (!measures || share < 1e-9F) continue;
      weak.sum += share * block.weak[i].sum;
      weak.squares += share * share * block.weak[i].squares;
    }
    if (end_coarse > first_coarse) CoarseAttention::add_mean_value(own.coarse, coarse, output);
    if (measures) {
      add_summary(
          own.precise,
          tables.summary_weight(step.layer.first_kv_head + head) *
              missing_attention(weak, seen_tokens, own.live_slots() - step.later_than(token)),
          output);
    }
    hadamard_if_quantized(kernels_, own.precise.value_type(), output, size);
    loss += weak.squares + kCommonShare * weak.sum * weak.sum;
  }
  if (!measures || step.shared_end) return;
  // The position's own value stands for those of the weak slots.
  const float* value = step.chunk.values[step.first_row + token] + head * size;
  losses_[head * kStep + token] = loss * std::transform_reduce(value, value + size, value, 0.0F);
}

}  // namespace shears
