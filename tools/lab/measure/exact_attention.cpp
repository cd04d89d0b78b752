#include "tools/lab/measure/exact_attention.h"

#include <array>
#include <cmath>

#include "runtime/cache/bank.h"

namespace shears {
namespace {

using HeadVector = std::array<float, limits::kHeadSize>;

}  // namespace

ExactAttention::ExactAttention(const Shape& shape, const EngineOptions& options, size_t tokens)
    : kernels_(*options.kernels),
      shape_(shape),
      slots_(round_up_to_tile(tokens)),
      rope_(shape, options.chunk),
      keys_(shape.all_kv_heads() * slots_ * shape.head_size),
      values_(keys_.size()) {
  rope_->build(shape);
  const size_t blocks = divide_up(tokens, kBlockSlots);
  scratch_.assign(options.threads, {.queries = std::vector<float>(kBatch * shape.head_size),
                                    .scores = std::vector<float>(blocks * kBatch * kBlockSlots),
                                    .parts = std::vector<SoftmaxPart>(blocks),
                                    .attention = std::vector<float>(slots_)});
}

uint64_t ExactAttention::bytes(const Shape& shape, size_t tokens) {
  return uint64_t{2} * shape.all_kv_heads() * round_up_to_tile(tokens) * shape.head_size *
         sizeof(float);
}

SlotVectors ExactAttention::vectors_of(std::vector<float>& all, size_t layer,
                                       size_t kv_head) const {
  const LayerShape own = shape_.layer(layer);
  float* first = &all[(own.first_kv_head + kv_head) * slots_ * shape_.head_size];
  return {reinterpret_cast<std::byte*>(first), nullptr, own.head_size};
}

void ExactAttention::append(Worker& worker, const LayerInput& input, size_t position) {
  const LayerShape layer = shape_.layer(input.layer);
  if (layer.first_kv_head == 0) {
    worker.share(input.rows,
                 [&](size_t row) { rope_->set(row, static_cast<int64_t>(position + row)); });
  }
  worker.share(shape_.kv_heads, [&](size_t head) {
    const SlotKernels& f32 = kernels_.slots_of(SlotType::f32);
    const size_t column = head * layer.head_size;
    HeadVector key;
    for (size_t row = 0; row < input.rows; ++row) {
      rope_->rotate(kernels_, layer, row, input.projections.keys[row] + column, key.data());
      f32.write_key(vectors_of(keys_, input.layer, head), position + row, key.data());
      f32.write_value(vectors_of(values_, input.layer, head), position + row,
                      input.projections.values[row] + column);
    }
  });
}

void ExactAttention::score_batch(const LayerInput& input, size_t head, size_t first_row,
                                 size_t position, Scratch& scratch) {
  const LayerShape layer = shape_.layer(input.layer);
  const size_t size = layer.head_size;
  const size_t rows = std::min(kBatch, input.rows - first_row);
  for (size_t i = 0; i < rows; ++i) {
    const float* query = input.projections.queries[first_row + i] + head * size;
    rope_->rotate(kernels_, layer, first_row + i, query, &scratch.queries[i * size]);
  }
  for_each_block(position + rows, [&](SlotBlock block) {
    kernels_.slots_of(SlotType::f32)
        .score({.keys = vectors_of(keys_, input.layer, head / shape_.group()),
                .block = block,
                .queries = scratch.queries.data(),
                .rows = rows,
                .scale = layer.score_scale,
                .only = nullptr,
                .scores = &scratch.scores[block.first * kBatch]});
  });
}

// The attention of one row of the batch, which sees the first `tokens`, or the last `window` of
// them.
std::span<const float> ExactAttention::softmax(size_t row, size_t tokens, size_t window,
                                               Scratch& scratch) const {
  const size_t hidden = window > 0 ? tokens - std::min(tokens, window) : 0;
  const auto weights_of = [&](SlotBlock block) {
    return &scratch.scores[block.first * kBatch + row * kBlockSlots];
  };
  const auto parts = std::span(scratch.parts).first(divide_up(tokens, kBlockSlots));
  for_each_block(tokens, [&](SlotBlock block) {
    std::array<TileMask, kBlockTiles> seen{};
    for (size_t tile = 0; tile < block.tiles; ++tile) {
      const size_t first = block.first + tile * kTileSlots;
      const auto below = [&](size_t end) {
        return (1U << std::min(end - std::min(end, first), kTileSlots)) - 1;
      };
      seen[tile] = static_cast<TileMask>(below(tokens) & ~below(hidden));
    }
    kernels_.softmax(weights_of(block), 1, seen.data(), block.tiles,
                     &parts[block.first / kBlockSlots]);
  });

  const float peak = std::ranges::max(parts, {}, &SoftmaxPart::peak).peak;
  const auto scale_of = [&](const SoftmaxPart& part) {
    return peak - part.peak > kSoftmaxRange ? 0 : std::exp(part.peak - peak);
  };
  float sum = 0;
  for (const SoftmaxPart& part : parts) sum += scale_of(part) * part.sum;

  const auto attention = std::span(scratch.attention).first(round_up_to_tile(tokens));
  std::ranges::fill(attention, 0.0F);
  for_each_block(tokens, [&](SlotBlock block) {
    kernels_.add_scaled(weights_of(block), scale_of(parts[block.first / kBlockSlots]) / sum,
                        block.tiles * kTileSlots, &attention[block.first]);
  });
  return attention;
}

void ExactAttention::weighted_sum(const Query& query, std::span<const float> weights,
                                  float* output) {
  const SlotVectors values = vectors_of(values_, query.layer, query.head / shape_.group());
  std::fill_n(output, values.head_size, 0.0F);
  for_each_block(weights.size(), [&](SlotBlock block) {
    HeadVector part;
    kernels_.slots_of(SlotType::f32)
        .weighted_sum({values, block, &weights[block.first], 1, part.data()});
    kernels_.add_scaled(part.data(), 1, values.head_size, output);
  });
}

}  // namespace shears
