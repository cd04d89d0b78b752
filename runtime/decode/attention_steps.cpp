// The arithmetic of one step of attention: writing slots, scoring blocks and merging them.
#include <algorithm>
#include <cmath>

#include "runtime/decode/attention.h"

namespace shears {
namespace {

using BlockMask = std::array<TileMask, kBlockTiles>;

BlockMask first_slots_in(SlotBlock block, size_t count) {
  BlockMask masks{};
  for (size_t tile = 0; tile < block.tiles; ++tile) {
    const size_t first = block.first + tile * kTileSlots;
    masks[tile] =
        static_cast<TileMask>((1U << std::min(count - std::min(count, first), kTileSlots)) - 1);
  }
  return masks;
}

BlockMask far_slots_in(SlotBlock block, const Head& head) {
  BlockMask masks{};
  std::copy_n(head.far().masks_from(block.first), block.tiles, masks.begin());
  return masks;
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

// A head fills from its first slot, one tile a step.
size_t Attention::Step::held_slots(size_t head) const {
  const uint64_t reached = divide_up<uint64_t>(held, kStep) * kStep;
  return static_cast<size_t>(std::min<uint64_t>(heads[head].slots(), reached));
}

Attention::Block Attention::Step::block(size_t head, size_t index) const {
  const size_t first = index * kBlockSlots;
  if (first < held_slots(head)) {
    return {heads[head], {first, std::min(kBlockSlots, held_slots(head) - first) / kTileSlots}};
  }
  return {question_heads[head], {0, static_cast<size_t>(position - held) / kStep + 1}};
}

std::span<const Attention::BlockScratch> Attention::blocks_of(const Step& step, size_t head) const {
  return blocks_.first(step.first_block[head + 1]).subspan(step.first_block[head]);
}

// A question's own slots are spread like the head's, since they meet the same queries.
void Attention::write_slots(const Step& step, size_t head) const {
  const size_t size = shape_.head_size;
  const size_t window = shape_.window_of(step.layer);
  Head& written = step.written(head);
  const std::span<const BlockScratch> blocks = blocks_of(step, head);
  for (size_t t = 0; t < step.tokens; ++t) {
    const size_t row = step.first_row + t;
    float* key = step.chunk.keys[row] + head * size;
    float* value = step.chunk.values[row] + head * size;
    rotations_.rotate(kernels_, step.layer, row, key, key);
    hadamard_if_quantized(kernels_, step.heads[head].key_type(), key, size);
    hadamard_if_quantized(kernels_, step.heads[head].value_type(), value, size);

    const size_t slot = written.claim(step.position + t);
    kernels_.slots_of(written.key_type()).write_key(written.keys(), slot, key);
    kernels_.slots_of(written.value_type()).write_value(written.values(), slot, value);
    for (size_t b = 0; b < blocks.size(); ++b) {
      const auto [source, slots] = step.block(head, b);
      TileMask* seen = &blocks[b].live[t * kBlockTiles];
      std::copy_n(source.live().masks_from(slots.first), slots.tiles, seen);
      if (window > 0) hide_old_slots(source, slots, step.position + t, window, seen);
    }
  }
}

void Attention::prepare_queries(const Step& step, size_t head, size_t token) const {
  const size_t size = shape_.head_size;
  const size_t group = shape_.group();
  const size_t row = step.first_row + token;
  for (size_t i = token * group; i < (token + 1) * group; ++i) {
    const float* query = step.chunk.queries[row] + (head * group + i % group) * size;
    const auto prepare = [&](size_t rotation, std::span<float> queries) {
      rotations_.rotate(kernels_, step.layer, rotation, query, &queries[i * size]);
      hadamard_if_quantized(kernels_, step.heads[head].key_type(), &queries[i * size], size);
    };
    prepare(row, heads_[head].queries);
    if (step.far) prepare(far_row_, heads_[head].far_queries);
    if (step.moved_pins.count > 0) prepare(step.moved_pins.row, heads_[head].pin_queries);
  }
}

void Attention::attend_block(const Step& step, size_t head, size_t index) const {
  const BlockScratch& scratch = blocks_of(step, head)[index];
  const auto [source, slots] = step.block(head, index);
  const size_t group = shape_.group();
  const size_t rows = step.tokens * group;

  Scoring scoring{.keys = source.keys(),
                  .block = slots,
                  .queries = heads_[head].queries.data(),
                  .rows = rows,
                  .scale = 1 / std::sqrt(static_cast<float>(shape_.head_size)),
                  .only = nullptr,
                  .scores = scratch.weights.data()};
  kernels_.slots_of(source.key_type()).score(scoring);
  const auto score_again = [&](const BlockMask& only, std::span<const float> queries) {
    if (only == BlockMask{}) return;
    scoring.queries = queries.data();
    scoring.only = only.data();
    kernels_.slots_of(step.heads[head].key_type()).score(scoring);
  };
  if (&source == &step.heads[head]) {
    if (step.far) score_again(far_slots_in(slots, source), heads_[head].far_queries);
    if (slots.first < step.moved_pins.count)
      score_again(first_slots_in(slots, step.moved_pins.count), heads_[head].pin_queries);
  }

  for (size_t t = 0; t < step.tokens; ++t) {
    kernels_.softmax(&scratch.weights[t * group * kBlockSlots], group,
                     &scratch.live[t * kBlockTiles], slots.tiles, &scratch.parts[t * group]);
  }
  kernels_.slots_of(source.value_type())
      .weighted_sum({source.values(), slots, scratch.weights.data(), rows, scratch.output.data()});
}

void Attention::merge_blocks(const Step& step, size_t head, size_t token) const {
  const std::span<const BlockScratch> blocks = blocks_of(step, head);
  const size_t size = shape_.head_size;
  const size_t group = shape_.group();
  for (size_t i = token * group; i < (token + 1) * group; ++i) {
    float peak = kNoPeak;
    for (const BlockScratch& block : blocks) peak = std::max(peak, block.parts[i].peak);
    float sum = 0;
    for (const BlockScratch& block : blocks) {
      const float below = block.parts[i].peak - peak;
      block.shares[i] = below < -kSoftmaxRange ? 0 : std::exp(below);
      sum += block.shares[i] * block.parts[i].sum;
    }

    float* output = step.chunk.queries[step.first_row + token] + (head * group + i % group) * size;
    std::fill_n(output, size, 0.0F);
    for (const BlockScratch& block : blocks) {
      block.shares[i] /= sum;
      kernels_.add_scaled(&block.output[i * size], block.shares[i], size, output);
    }
    hadamard_if_quantized(kernels_, step.heads[head].value_type(), output, size);
  }
}

}  // namespace shears
