#include "runtime/decode/attention.h"

#include <algorithm>
#include <cmath>

#include "runtime/base/assert.h"

namespace shears {
namespace {

static_assert(limits::kQuestionTokens <= kBlockSlots, "a side head is one block");

size_t max_blocks_in_a_layer(const Shape& shape, const Budget& budget, bool side_heads) {
  size_t max = 0;
  for (size_t layer = 0; layer < shape.layers; ++layer) {
    size_t blocks = 0;
    for (size_t head = 0; head < shape.layer(layer).kv_heads; ++head) {
      blocks += divide_up(budget.slots(layer, head), kBlockSlots) + (side_heads ? 1 : 0);
    }
    max = std::max(max, blocks);
  }
  return max;
}

// Clears the marks of the slots that have left the sliding window of the query at `position`.
void hide_old_slots(const Head& head, SlotBlock block, uint64_t position, size_t window,
                    TileMask* masks) {
  const SlotSet seen(masks);
  for (size_t i = 0; i < block.tiles * kTileSlots; ++i) {
    if (head.age(block.first + i, position) >= window) seen.set(i, false);
  }
}

}  // namespace

Attention::Attention(Arena& arena, const Shape& shape, const Budget& budget,
                     const EngineOptions& options)
    : kernels_(*options.kernels),
      has_far_keys_(options.question_tokens > 0),
      chunk_rows_(options.rows()),
      pin_reach_(pin_reach_of(shape, budget)),
      max_blocks_(max_blocks_in_a_layer(shape, budget, options.question_tokens > 0)),
      rope_(arena, shape, chunk_rows_ + 2) {
  const size_t positions = std::min(kStep, chunk_rows_);
  const size_t rows = positions * shape.group();
  queries_ = arena.take_each<HeadQueries>(shape.kv_heads, [&](size_t) {
    HeadQueries queries;
    for (size_t kind = 0; kind < queries.size(); ++kind) {
      const bool needed = has_far_keys_ || kind != static_cast<size_t>(Segment::Kind::far);
      queries[kind] = arena.take<float>(needed ? rows * shape.head_size : 0);
    }
    return queries;
  });
  blocks_ = arena.take_each<BlockScratch>(max_blocks_, [&](size_t) {
    return BlockScratch{.live = arena.take<TileMask>(positions * kBlockTiles),
                        .weights = arena.take<float>(rows * kBlockSlots),
                        .output = arena.take<float>(rows * shape.head_size),
                        .parts = arena.take<SoftmaxPart>(rows),
                        .shares = arena.take<float>(rows)};
  });
}

void Attention::build(const Shape& shape) const {
  rope_.build(shape);
  rope_.set(rope_row(QueryPosition::end_of_reach, 0),
            static_cast<int64_t>(key_reach_of(shape) - 1));
  rope_.set(rope_row(QueryPosition::end_of_pin_reach, 0), static_cast<int64_t>(pin_reach_ - 1));
}

size_t Attention::rope_row(QueryPosition query, size_t own_row) const {
  if (query == QueryPosition::own) return own_row;
  return chunk_rows_ + (query == QueryPosition::end_of_reach ? 0 : 1);
}

Segments Attention::segments_of(const Step& step, size_t head) const {
  const uint64_t end = step.position + step.tokens;
  const uint64_t cached = step.side_heads.empty() ? end : step.cache.position();
  Segments segments = step.cache.segments(step.head(head), cached, step.position, has_far_keys_);
  if (!step.side_heads.empty()) {
    const Head& side = step.side_heads[head];
    segments.add(
        {&side, Segment::Kind::text, QueryPosition::own, 0, side.used_slots(end - cached)});
  }
  return segments;
}

std::span<const Attention::BlockScratch> Attention::blocks_of(const Step& step, size_t head) const {
  return blocks_.first(step.first_block[head + 1]).subspan(step.first_block[head]);
}

std::span<float> Attention::queries_for(const Segment& segment, size_t head) const {
  return queries_[head][static_cast<size_t>(segment.kind)];
}

void Attention::number_blocks(Step& step) const {
  SHEARS_ASSERT(step.tokens > 0 && step.position % kStep + step.tokens <= kStep);
  SHEARS_ASSERT(step.first_row + step.tokens <= chunk_rows_);
  for (size_t head = 0; head < step.layer.kv_heads; ++head) {
    const size_t blocks = segments_of(step, head).blocks();
    step.first_block[head + 1] = step.first_block[head] + static_cast<uint32_t>(blocks);
  }
  SHEARS_ASSERT(step.first_block[step.layer.kv_heads] <= blocks_.size());
}

// A side head's slots take the Hadamard transform if the cache's do, since they meet the same
// queries and add to the same output.
void Attention::append(const Step& step, size_t head) const {
  const size_t size = step.layer.head_size;
  const Head& cached = step.head(head);
  Head& written = step.side_heads.empty() ? step.head(head) : step.side_heads[head];
  const Segments segments = segments_of(step, head);
  const std::span<const BlockScratch> blocks = blocks_of(step, head);
  for (size_t t = 0; t < step.tokens; ++t) {
    float* key = step.chunk.keys[step.first_row + t] + head * size;
    float* value = step.chunk.values[step.first_row + t] + head * size;
    hadamard_if_quantized(kernels_, cached.key_type(), key, size);
    hadamard_if_quantized(kernels_, cached.value_type(), value, size);

    const size_t slot = written.claim(step.position + t);
    kernels_.slots_of(written.key_type()).write_key(written.keys(), slot, key);
    kernels_.slots_of(written.value_type()).write_value(written.values(), slot, value);
    for (size_t b = 0; b < blocks.size(); ++b) {
      const auto [source, slots] = segments.block(b);
      TileMask* seen = &blocks[b].live[t * kBlockTiles];
      std::copy_n(source.live().masks_from(slots.first), slots.tiles, seen);
      if (step.layer.window)
        hide_old_slots(source, slots, step.position + t, *step.layer.window, seen);
    }
  }
}

void Attention::rotate_keys(const Step& step, size_t head) const {
  for (size_t row = step.first_row; row < step.first_row + step.tokens; ++row) {
    float* key = step.chunk.keys[row] + head * step.layer.head_size;
    rope_.rotate(kernels_, step.layer, row, key, key);
  }
}

void Attention::rotate_queries(const Step& step, size_t head, size_t token) const {
  const size_t size = step.layer.head_size;
  const size_t group = step.layer.group();
  const size_t row = step.first_row + token;
  for (const Segment& segment : segments_of(step, head)) {
    if (segment.head != &step.head(head)) continue;  // A side head shares the text's queries.
    for (size_t i = 0; i < group; ++i) {
      const float* query = step.chunk.queries[row] + (head * group + i) * size;
      float* rotated = &queries_for(segment, head)[(token * group + i) * size];
      rope_.rotate(kernels_, step.layer, rope_row(segment.query, row), query, rotated);
      hadamard_if_quantized(kernels_, segment.head->key_type(), rotated, size);
    }
  }
}

void Attention::attend_block(const Step& step, size_t head, size_t index) const {
  const BlockScratch& scratch = blocks_of(step, head)[index];
  const Segments segments = segments_of(step, head);
  const auto [source, slots] = segments.block(index);
  const size_t group = step.layer.group();
  const size_t rows = step.tokens * group;

  // Scoring a whole block is faster than scoring a part. So the first segment does that, and any
  // others overwrite the scores of their own slots.
  bool scored = false;
  for (const Segment& segment : segments) {
    if (segment.head != &source || !segment.overlaps(slots)) continue;
    const BlockMask members = scored ? segment.members_in(slots) : BlockMask{};
    if (scored && members == BlockMask{}) continue;
    kernels_.slots_of(source.key_type())
        .score({.keys = source.keys(),
                .block = slots,
                .queries = queries_for(segment, head).data(),
                .rows = rows,
                .scale = step.layer.score_scale,
                .only = scored ? members.data() : nullptr,
                .scores = scratch.weights.data()});
    scored = true;
  }
  SHEARS_ASSERT(scored);

  for (size_t t = 0; t < step.tokens; ++t) {
    kernels_.softmax(&scratch.weights[t * group * kBlockSlots], group,
                     &scratch.live[t * kBlockTiles], slots.tiles, &scratch.parts[t * group]);
  }
  kernels_.slots_of(source.value_type())
      .weighted_sum({source.values(), slots, scratch.weights.data(), rows, scratch.output.data()});
}

void Attention::merge_blocks(const Step& step, size_t head, size_t token) const {
  const std::span<const BlockScratch> blocks = blocks_of(step, head);
  const size_t size = step.layer.head_size;
  const size_t group = step.layer.group();
  float* output = step.chunk.attention_output[step.first_row + token] + head * group * size;
  for (size_t i = token * group; i < (token + 1) * group; ++i, output += size) {
    float peak = kNoPeak;
    for (const BlockScratch& block : blocks) peak = std::max(peak, block.parts[i].peak);
    float sum = 0;
    for (const BlockScratch& block : blocks) {
      const float below = block.parts[i].peak - peak;
      block.shares[i] = below < -kSoftmaxRange ? 0 : std::exp(below);
      sum += block.shares[i] * block.parts[i].sum;
    }

    std::fill_n(output, size, 0.0F);
    for (const BlockScratch& block : blocks) {
      block.shares[i] /= sum;
      kernels_.add_scaled(&block.output[i * size], block.shares[i], size, output);
    }
    hadamard_if_quantized(kernels_, step.head(head).value_type(), output, size);
  }
}

}  // namespace shears
