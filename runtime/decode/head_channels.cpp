#include "runtime/decode/head_channels.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace shears {
namespace {

// A head is balanced if that at least halves the error of its scores.
constexpr float kMinGain = 2;
constexpr float kMaxDoublings = 8;

float sum_of_squares(std::span<const float> values) {
  float sum = 0;
  for (const float value : values) sum += value * value;
  return sum;
}

// Rounding moves a score by the product of the query's length and the key's. That is least when
// each pair is as large in both. The powers are mean squares, above zero.
bool find_factors(std::span<const float> query_powers, std::span<const float> key_powers,
                  std::span<float> factors) {
  float queries = 0;
  float keys = 0;
  float min = 0;
  float mean_ratio = 0;
  const auto ratio = [&](size_t i) { return std::log2(key_powers[i] / query_powers[i]) / 4; };
  for (size_t i = 0; i < factors.size(); ++i) {
    queries += query_powers[i];
    keys += key_powers[i];
    min += std::sqrt(query_powers[i] * key_powers[i]);
    mean_ratio += ratio(i) / static_cast<float>(factors.size());
  }
  const bool gains = std::isfinite(mean_ratio) && std::sqrt(queries * keys) > kMinGain * min;
  for (size_t i = 0; i < factors.size(); ++i) {
    const float doublings = std::clamp(ratio(i) - mean_ratio, -kMaxDoublings, kMaxDoublings);
    factors[i] = gains ? std::exp2(std::round(doublings)) : 1;
  }
  return gains;
}

}  // namespace

HeadChannels::HeadChannels(const Model& model)
    : pairs_(model.shape().head_size / 2),
      group_(model.shape().group()),
      kv_heads_(model.shape().kv_heads),
      epsilon_(model.shape().norm_epsilon),
      neox_(model.architecture().positions == Positions::rope_neox) {}

// The first block of a row stands for all of it, which keeps loading quick.
float HeadChannels::pair_power(const Matrix& matrix, const Norm& norm, size_t head, size_t pair,
                               float input_power) const {
  std::array<std::byte, kLongBlockColumns * sizeof(float)> bytes;
  std::array<float, kLongBlockColumns> values;
  const auto sample =
      std::span(values).first(std::max(kBlockColumns, format_of(matrix.type()).block_columns));
  float power = 1e-12F;
  for (const size_t channel : {channel_of(pair, 0), channel_of(pair, 1)}) {
    if (!norm.empty()) {
      power += sum_of_squares(norm.gains.values.subspan(channel, 1));
      continue;
    }
    const size_t row = 2 * pairs_ * head + channel;
    matrix.read_row(row, bytes, sample);
    power += sum_of_squares(sample) / static_cast<float>(sample.size()) * input_power;
    if (!matrix.bias().empty()) power += sum_of_squares(matrix.bias().subspan(row, 1));
  }
  return power;
}

void HeadChannels::balance(LayerWeights& layer) const {
  const float input = layer.attention_norm.empty()
                          ? static_cast<float>(layer.key.columns())
                          : sum_of_squares(layer.attention_norm.gains.values);
  for (size_t head = 0; head < kv_heads_; ++head) {
    std::array<float, limits::kHeadSize / 2> queries{};
    std::array<float, limits::kHeadSize / 2> keys{};
    for (size_t pair = 0; pair < pairs_; ++pair) {
      keys[pair] = pair_power(layer.key, layer.key_norm, head, pair, input);
      for (size_t query = head * group_; query < (head + 1) * group_; ++query) {
        queries[pair] += pair_power(layer.query, layer.query_norm, query, pair, input);
      }
    }
    if (find_factors(queries, keys, layer.balance.subspan(head * pairs_, pairs_))) {
      layer.balanced = false;
    }
  }
}

void HeadChannels::prepare(const Kernels& kernels, const LayerWeights& layer, float* queries,
                           float* keys) const {
  std::array<float, limits::kHeadSize> normed;
  for (size_t head = 0; head < kv_heads_; ++head) {
    const float* factors = &layer.balance[head * pairs_];
    const auto prepare_head = [&](float* vector, const Norm& norm, bool is_key) {
      norm.apply(kernels, vector, epsilon_, std::span(normed).first(2 * pairs_));
      for (size_t pair = 0; pair < pairs_; ++pair) {
        const float factor = is_key ? 1 / factors[pair] : factors[pair];
        vector[2 * pair] = normed[channel_of(pair, 0)] * factor;
        vector[2 * pair + 1] = normed[channel_of(pair, 1)] * factor;
      }
    };
    prepare_head(keys + 2 * pairs_ * head, layer.key_norm, true);
    for (size_t query = head * group_; query < (head + 1) * group_; ++query) {
      prepare_head(queries + 2 * pairs_ * query, layer.query_norm, false);
    }
  }
}

}  // namespace shears
