#include "runtime/decode/coarse_attention.h"

#include <algorithm>
#include <cmath>

namespace shears {
namespace {

// The rows that go through buffers on the stack at once: a whole number of every ISA's tiles.
constexpr size_t kRowsAtOnce = 12;

}  // namespace

CoarseAttention::CoarseAttention(Arena& arena, const Shape& shape, const PoolPlan& pool,
                                 const EngineOptions& options, size_t positions)
    : kernels_(*options.kernels),
      epochs_(shape),
      reach_(key_reach_of(shape)),
      far_row_(options.conversations),
      middles_(arena, shape, pool.has_codes ? far_row_ + 1 : 0) {
  if (!pool.has_codes) return;
  angles_ = {arena.take<float>(shape.rope ? epochs_.count() * shape.head_size : 0),
             arena.take<float>(shape.local_rope_base ? epochs_.count() * shape.head_size : 0)};
  const auto take_queries = [&](size_t rows) {
    return Queries{arena.take<int8_t>(rows * shape.head_size), arena.take<RowScale>(rows),
                   arena.take<float>(rows * (shape.rope ? epochs_.count() : 1))};
  };
  const size_t rows = positions * shape.group();
  queries_ = arena.take_each<std::array<Queries, 2>>(shape.kv_heads, [&](size_t) {
    return std::array{take_queries(rows), take_queries(options.question_tokens > 0 ? rows : 0)};
  });
}

SlotVectors CoarseAttention::angles_of(RopeKind kind, size_t head_size) const {
  float* angles = angles_[kind == RopeKind::local ? 1 : 0].data();
  return {reinterpret_cast<std::byte*>(angles), nullptr, head_size};
}

void CoarseAttention::build(const Shape& shape) const {
  if (queries_.empty()) return;
  middles_.build(shape);
  middles_.set(far_row_, static_cast<int64_t>(epochs_.middle_of(reach_ - 1)));
  for (const RopeKind kind : {RopeKind::global, RopeKind::local}) {
    const SlotVectors angles = angles_of(kind, shape.head_size_for(kind));
    if (kind == RopeKind::global ? !shape.rope : !shape.local_rope_base) continue;
    for (size_t epoch = 0; epoch < epochs_.count(); ++epoch) {
      std::array<float, limits::kHeadSize> key;
      for (size_t pair = 0; pair < angles.head_size / 2; ++pair) {
        const double angle =
            static_cast<double>(epoch * epochs_.length()) * shape.rope_frequency(kind, pair);
        key[2 * pair] = static_cast<float>(std::cos(angle));
        key[2 * pair + 1] = static_cast<float>(std::sin(angle));
      }
      kernels_.slots_of(SlotType::f32).write_key(angles, epoch, key.data());
    }
  }
}

void CoarseAttention::prepare(size_t run, uint64_t position) const {
  if (!queries_.empty()) middles_.set(run, static_cast<int64_t>(epochs_.middle_of(position)));
}

size_t CoarseAttention::epochs_of(const Place& place) const {
  return place.layer.rope == RopeKind::none ? 1 : epochs_.count_up_to(newest_position(place));
}

// With the pairs as complex numbers, the product of a query q and the mean m of d epochs ago is the
// real part of conj(q) m exp(-i d angle), where m is the mean as it is rotated now.
void CoarseAttention::find_offsets(const Place& place, size_t token, const float* rotated) const {
  const size_t size = place.layer.head_size;
  const size_t group = place.layer.group();
  const size_t epochs = epochs_of(place);
  const Codebook codebook(place.bank.codebook());
  const Queries& queries = queries_of(place);

  std::array<float, limits::kHeadSize> mean;
  for (size_t i = 0; i < size; ++i) mean[i] = to_float(codebook.key_means[i]);
  middles_.rotate(kernels_, place.layer, place.far ? far_row_ : place.run, mean.data(),
                  mean.data());

  constexpr size_t kRows = 4;
  std::array<float, kRows * limits::kHeadSize> products;
  std::array<float, kRows * kBlockSlots> offsets;
  for (size_t first = 0; first < group; first += kRows) {
    const size_t rows = std::min(kRows, group - first);
    const size_t first_row = token * group + first;
    for (size_t r = 0; r < rows; ++r) {
      const float* query = rotated + (first + r) * size;
      float* product = &products[r * size];
      for (size_t i = 0; i < size; i += 2) {
        product[i] = query[i] * mean[i] + query[i + 1] * mean[i + 1];
        product[i + 1] = query[i] * mean[i + 1] - query[i + 1] * mean[i];
      }
      if (epochs > 1) continue;
      float dot = 0;
      for (size_t i = 0; i < size; i += 2) dot += product[i];
      offsets[r * kBlockSlots] = dot * place.layer.score_scale;
    }
    if (epochs > 1) {
      kernels_.slots_of(SlotType::f32)
          .score({angles_of(place.layer.rope, size),
                  {0, epochs / kTileSlots},
                  products.data(),
                  rows,
                  place.layer.score_scale,
                  nullptr,
                  offsets.data()});
    }
    for (size_t r = 0; r < rows; ++r) {
      std::copy_n(&offsets[r * kBlockSlots], epochs, &queries.offsets[(first_row + r) * epochs]);
    }
  }
}

void CoarseAttention::take_queries(const Place& place, size_t token,
                                   const float* transformed) const {
  const size_t size = place.layer.head_size;
  const size_t row = token * place.layer.group();
  const Queries& queries = queries_of(place);
  kernels_.round_rows({transformed,
                       place.layer.group(),
                       size,
                       size,
                       nullptr,
                       {&queries.bytes[row * size], &queries.scales[row]}});
}

void CoarseAttention::score(const Place& place, SlotBlock block, size_t rows, const TileMask* only,
                            float* scores) const {
  const size_t size = place.layer.head_size;
  const size_t epochs = epochs_of(place);
  const Queries& queries = queries_of(place);
  const CodeMatrix keys = place.bank.coded_keys();
  std::array<uint16_t, kBlockSlots> distances;
  epochs_.find_distances(place.bank, block, newest_position(place), epochs, distances.data());

  const auto score_rows = [&](size_t first, size_t count, float* output) {
    kernels_.multiply_codes[keys.bits - kMinCodeBits](
        {keys,
         block,
         {&queries.bytes[first * size], &queries.scales[first]},
         size,
         count,
         output,
         kBlockSlots});
    kernels_.offset_scores({output, count, block.tiles, keys.scales + block.first,
                            place.layer.score_scale, &queries.offsets[first * epochs], epochs,
                            distances.data()});
  };
  if (only == nullptr) return score_rows(0, rows, scores);

  std::array<float, kRowsAtOnce * kBlockSlots> all;
  for (size_t first = 0; first < rows; first += kRowsAtOnce) {
    const size_t count = std::min(kRowsAtOnce, rows - first);
    score_rows(first, count, all.data());
    for (size_t tile = 0; tile < block.tiles; ++tile) {
      for (unsigned left = only[tile]; left != 0; left &= left - 1) {
        const size_t slot = tile * kTileSlots + std::countr_zero(left);
        for (size_t r = 0; r < count; ++r)
          scores[(first + r) * kBlockSlots + slot] = all[r * kBlockSlots + slot];
      }
    }
  }
}

void CoarseAttention::weighted_sum(const Bank& bank, SlotBlock block, const float* weights,
                                   size_t rows, float* output) const {
  const CodeMatrix values = bank.coded_values();
  alignas(Arena::kAlignment) std::array<int8_t, kRowsAtOnce * kBlockSlots> bytes;
  std::array<RowScale, kRowsAtOnce> scales;
  const ByteRows rounded{bytes.data(), scales.data()};
  for (size_t first = 0; first < rows; first += kRowsAtOnce) {
    const size_t count = std::min(kRowsAtOnce, rows - first);
    kernels_.round_rows({weights + first * kBlockSlots, count, block.tiles * kTileSlots,
                         kBlockSlots, values.scales + block.first, rounded});
    kernels_.multiply_codes[values.bits - kMinCodeBits]({values, block, rounded, kBlockSlots, count,
                                                         output + first * values.head_size,
                                                         values.head_size});
  }
}

void CoarseAttention::add_mean_value(const Bank& bank, float share, float* output) {
  const Bfloat* means = Codebook(bank.codebook()).value_means.data();
  for (size_t first = 0; first < bank.head_size(); first += kTileSlots) {
    for (size_t i = first; i < first + kTileSlots; ++i) output[i] += share * to_float(means[i]);
  }
}

}  // namespace shears
