#include "runtime/decode/weights.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/base/system/pages.h"
#include "runtime/cache/recurrent_state.h"

namespace shears {
namespace {

// How much of the file is read between two releases of its pages.
constexpr size_t kRepackBytes = 1 << 20;

Tensor output_tensor(const Model& model) {
  return model.tensor(model.tied() ? Role::embedding : Role::output);
}

// Planes save a third of the matrix at best, and make all logits at once cost more. In a small
// vocabulary too many panels hold a likely token.
Packing output_packing(const Model& model, Packing others) {
  constexpr size_t kMinRows = 1 << 16;
  constexpr size_t kMaxOthers = 4;  // Times its bytes.
  const Tensor output = output_tensor(model);
  if (others != Packing::panels || output.type != WeightType::q8_0 || output.rows < kMinRows ||
      output.columns > kMaxPlaneColumns) {
    return others;
  }
  uint64_t layer_bytes = 0;
  for_each_tensor(model.architecture(), model.shape(), model.tied(), [&](const TensorPlace& place) {
    if (!place.spec().is_matrix() || !place.spec().per_layer()) return;
    layer_bytes += model.tensor(place.role, place.layer).bytes.size();
  });
  return layer_bytes / kMaxOthers <= output.bytes.size() ? Packing::planes : others;
}

// A norm that follows a branch precedes the next, so every model's norms can come first.
Norm norm_before(Arena& arena, const Model& model, Role role, size_t layer) {
  if (!model.shape().norms_after) return {arena, model, role, layer};
  if (role == Role::feed_forward_norm) return {arena, model, Role::attention_norm, layer};
  return layer == 0 ? Norm() : Norm(arena, model, Role::feed_forward_norm, layer - 1);
}

Role output_role_of(Mixer mixer) {
  if (mixer == Mixer::attention) return Role::attention_output;
  return mixer == Mixer::convolution ? Role::convolution_output : Role::delta_output;
}

LayerWeights lay_out_layer(Arena& arena, const Model& model, size_t layer, Packing packing) {
  const bool gated = model.architecture().find(Role::gated_query) != nullptr;
  const auto matrix = [&](Role role) {
    return Matrix(arena, model.tensor(role, layer), packing, model.bias(role, layer));
  };
  const auto norm = [&](Role role) { return Norm(arena, model, role, layer); };
  return {.attention_norm = norm_before(arena, model, Role::attention_norm, layer),
          .query = matrix(gated ? Role::gated_query : Role::query),
          .key = matrix(Role::key),
          .value = matrix(Role::value),
          .query_norm = norm(Role::query_norm),
          .key_norm = norm(Role::key_norm),
          .attention_output = matrix(output_role_of(model.shape().layer(layer).mixer)),
          .attention_output_norm = norm(Role::attention_output_norm),
          .feed_forward_norm = norm_before(arena, model, Role::feed_forward_norm, layer),
          .gate = matrix(Role::gate),
          .up = matrix(Role::up),
          .down = matrix(Role::down),
          .down_norm = norm(Role::down_norm),
          .balance = arena.take<float>(model.shape().size_of(Extent::all_kv_heads, layer) / 2),
          .output_gains = arena.take<float>(model.shape().layer(layer).kv_heads)};
}

size_t nth_recurrent_layer(const Shape& shape, size_t index) {
  size_t layer = index;
  while (shape.recurrent_layers_before(layer + 1) <= index) ++layer;
  return layer;
}

RecurrentWeights lay_out_recurrent(Arena& arena, const Model& model, size_t layer,
                                   Packing packing) {
  const auto matrix = [&](Role role) { return Matrix(arena, model.tensor(role, layer), packing); };
  const bool is_delta_net = model.shape().layer(layer).mixer == Mixer::delta_net;
  return {.input = matrix(is_delta_net ? Role::delta_input : Role::convolution_input),
          .gate = matrix(Role::delta_gate),
          .strength = matrix(Role::delta_strength),
          .decay = matrix(Role::delta_decay),
          .taps = arena.take<float>(kTaps * RecurrentState::channels(model.shape())),
          .decay_rates = {arena, model.vector(Role::delta_decay_rates, layer)},
          .decay_biases = {arena, model.vector(Role::delta_decay_biases, layer)},
          .norm = {arena, model, Role::delta_norm, layer}};
}

void load_recurrent(const RecurrentWeights& weights, const Model& model, size_t layer, Team& team) {
  const size_t taps = model.shape().taps;
  const GgufFloats stated =
      model.vector(weights.gate.empty() ? Role::convolution_taps : Role::delta_taps, layer);
  std::ranges::fill(weights.taps, 0.0F);
  for (size_t i = 0; i < stated.size(); ++i) {
    const size_t channel = i / taps;
    const size_t row = channel / kChannelGroup * kTaps + kTaps - taps + i % taps;
    weights.taps[row * kChannelGroup + channel % kChannelGroup] = stated[i];
  }
  model.file().release(stated.bytes());
  weights.decay_rates.load(model.file());
  weights.decay_biases.load(model.file());
  weights.norm.load(model.file());
  for (const Matrix* matrix : {&weights.input, &weights.gate, &weights.strength, &weights.decay}) {
    matrix->load(model.file(), team);
  }
}

LayerEmbeddingWeights lay_out_layer_embedding(Arena& arena, const Model& model, size_t layer,
                                              Packing packing) {
  Tensor own = model.tensor(Role::layer_projection);
  own.rows = model.shape().layer_embedding;
  const size_t bytes = own.rows * row_bytes(own.type, own.columns);
  own.bytes = own.bytes.subspan(layer * bytes, bytes);
  return {.projection = {arena, own, packing},
          .projection_norm = {arena, model, Role::layer_projection_norm, 0},
          .gate = {arena, model.tensor(Role::layer_gate, layer), packing},
          .output = {arena, model.tensor(Role::layer_output, layer), packing},
          .output_norm = {arena, model, Role::layer_output_norm, layer}};
}

void load_layer_embedding(LayerEmbeddingWeights& weights, const Model& model, size_t layer,
                          Team& team) {
  const GgufFloats scale = model.vector(Role::layer_scale, layer);
  weights.scale = scale[0];
  model.file().release(scale.bytes());
  weights.projection_norm.load(model.file());
  weights.output_norm.load(model.file());
  for (const Matrix* matrix : {&weights.projection, &weights.gate, &weights.output}) {
    matrix->load(model.file(), team);
  }
}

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

// A few rows stand for all of the matrix, which keeps loading quick.
void find_output_gains(const Tensor& output, std::span<float> gains) {
  constexpr size_t kSampledRows = 16;
  const size_t block = std::max(kBlockColumns, format_of(output.type).block_columns);
  const size_t columns_of_head = output.columns / gains.size();
  const float weight =
      static_cast<float>(output.rows) / static_cast<float>(kSampledRows * columns_of_head);
  std::ranges::fill(gains, 0.0F);
  for (size_t i = 0; i < kSampledRows; ++i) {
    const std::byte* row = &output.bytes[i * row_bytes(output.type, output.columns)];
    for (size_t first = 0; first < output.columns; first += block) {
      std::array<float, kLongBlockColumns> values;
      decode_row(output.type, row + row_bytes(output.type, first), block, values.data());
      for (size_t c = 0; c < block; ++c) {
        gains[(first + c) / columns_of_head] += values[c] * values[c] * weight;
      }
    }
  }
}

}  // namespace

WeightVector::WeightVector(Arena& arena, GgufFloats vector, size_t unit)
    : source(vector), values(arena.take<float>(Checked(vector.size()).rounded_up(unit))) {}

void WeightVector::load(const MappedFile& file) const {
  for (size_t i = 0; i < values.size(); ++i) values[i] = i < source.size() ? source[i] : 0;
  file.release(source.bytes());  // However small it is, it may have mapped a huge page.
}

Norm::Norm(Arena& arena, const Model& model, Role role, size_t layer)
    : gains(arena, model.vector(role, layer)), biases(arena, model.bias(role, layer)) {}

void Norm::load(const MappedFile& file) const {
  gains.load(file);
  biases.load(file);
}

float Norm::apply(const Kernels& kernels, const float* input, float epsilon,
                  std::span<float> output) const {
  if (empty()) {
    std::copy_n(input, output.size(), output.data());
    return 1;
  }
  const bool is_layer_norm = !biases.values.empty();
  if (is_layer_norm) kernels.center(input, output.size(), output.data());
  const float power = kernels.rms_norm(is_layer_norm ? output.data() : input, gains.values.data(),
                                       output.size(), epsilon, output.data());
  if (is_layer_norm) kernels.add_scaled(biases.values.data(), 1, output.size(), output.data());
  return power;
}

Matrix::Matrix(Arena& arena, const Tensor& tensor, Packing packing, GgufFloats bias)
    : tensor_(tensor),
      packing_(packing),
      panel_bytes_(panel_bytes(tensor_.type, tensor_.columns)),
      packed_(
          arena.take<std::byte>(Checked(packing == Packing::none ? 0 : panels()) * panel_bytes_)),
      low_lengths_(arena.take<float>(has_planes() ? panels() : 0)),
      bias_(arena, bias, kPanelRows) {}

void Matrix::load(const MappedFile& file, Team& team) const {
  bias_.load(file);
  if (packed_.empty()) return;
  const size_t round = divide_up(kRepackBytes, panel_bytes_);
  for (size_t first = 0; first < panels(); first += round) {
    const size_t count = std::min(round, panels() - first);
    team.run([&](Worker& worker) {
      worker.share(count, [&](size_t i) {
        touch_for_reading(file_rows(first + i, 2));  // A prefetch would not map the next panel.
        pack(first + i);
      });
    });
    file.release(file_rows(first, count));
  }
}

const std::byte* Matrix::panel(const Kernels& kernels, size_t index, size_t next,
                               std::span<std::byte> scratch) const {
  if (packing_ == Packing::panels) return packed_panel(index);
  if (has_planes()) {
    kernels.join_planes(planes(index), planes(std::min(next, panels() - 1)), columns(),
                        scratch.data());
  } else {
    pack_panel(type(), file_rows(index, 1).data(), rows_in(index), columns(), scratch.data());
  }
  return scratch.data();
}

void Matrix::read_row(size_t row, std::span<std::byte> scratch, std::span<float> values) const {
  const size_t panel = row / kPanelRows;
  const std::byte* bytes = scratch.data();
  if (has_planes()) {
    unpack_row(planes(panel), row % kPanelRows, values.size(), scratch.data());
  } else if (packing_ == Packing::panels) {
    unpack_row(type(), packed_panel(panel), row % kPanelRows, values.size(), scratch.data());
  } else {
    bytes = &tensor_.bytes[row * row_bytes(type(), columns())];
  }
  decode_row(type(), bytes, values.size(), values.data());
}

Planes Matrix::planes(size_t panel) const {
  const size_t blocks = columns() / kBlockColumns;
  auto* high = reinterpret_cast<HighBlock*>(packed_.data());
  auto* low = reinterpret_cast<LowBlock*>(high + panels() * blocks);
  return {high + panel * blocks, low + panel * blocks};
}

Matrix Matrix::high_plane() const {
  Matrix high = *this;
  high.tensor_.type = kHighPlane;
  high.packing_ = Packing::panels;
  high.panel_bytes_ = panel_bytes(kHighPlane, columns());
  return high;
}

std::span<const std::byte> Matrix::file_rows(size_t first_panel, size_t panels) const {
  const std::span<const std::byte> rest = tensor_.bytes.subspan(first_panel * panel_bytes_);
  return rest.first(std::min(panels * panel_bytes_, rest.size()));
}

std::byte* Matrix::packed_panel(size_t index) const { return &packed_[index * panel_bytes_]; }

size_t Matrix::rows_in(size_t panel) const {
  return std::min(kPanelRows, tensor_.rows - panel * kPanelRows);
}

void Matrix::pack(size_t panel) const {
  const std::byte* rows = file_rows(panel, 1).data();
  if (has_planes()) {
    low_lengths_[panel] = pack_planes(rows, rows_in(panel), columns(), planes(panel));
  } else {
    pack_panel(type(), rows, rows_in(panel), columns(), packed_panel(panel), PanelUse::later);
  }
}

HeadChannels::HeadChannels(const LayerShape& layer, float epsilon, Positions positions)
    : pairs_(layer.head_size / 2),
      rope_pairs_(layer.rope_pairs),
      rope_gain_(layer.rope_gain),
      group_(layer.group()),
      kv_heads_(layer.kv_heads),
      epsilon_(epsilon),
      neox_(positions == Positions::rope_neox),
      has_keys_(layer.has_cache) {}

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

void HeadChannels::prepare(const Kernels& kernels, const LayerWeights& layer, float query_scale,
                           float* queries, float* keys) const {
  std::array<float, limits::kHeadSize> normed;
  for (size_t head = 0; head < kv_heads_; ++head) {
    const float* factors = &layer.balance[head * pairs_];
    const auto prepare_head = [&](float* vector, const Norm& norm, bool is_key) {
      norm.apply(kernels, vector, epsilon_, std::span(normed).first(2 * pairs_));
      for (size_t pair = 0; pair < pairs_; ++pair) {
        const float gain = pair < rope_pairs_ ? query_scale * rope_gain_ : query_scale;
        const float factor = is_key ? 1 / factors[pair] : factors[pair] * gain;
        vector[2 * pair] = normed[channel_of(pair, 0)] * factor;
        vector[2 * pair + 1] = normed[channel_of(pair, 1)] * factor;
      }
    };
    if (has_keys_) prepare_head(keys + 2 * pairs_ * head, layer.key_norm, true);
    for (size_t query = head * group_; query < (head + 1) * group_; ++query) {
      prepare_head(queries + 2 * pairs_ * query, layer.query_norm, false);
    }
  }
}

void HeadChannels::normalize_values(const Kernels& kernels, float* values) const {
  std::array<float, limits::kHeadSize> ones;
  ones.fill(1);
  for (size_t head = 0; has_keys_ && head < kv_heads_; ++head, values += 2 * pairs_) {
    kernels.rms_norm(values, ones.data(), 2 * pairs_, epsilon_, values);
  }
}

Weights::Weights(Arena& arena, const Model& model, bool repack)
    : Weights(arena, model, repack ? Packing::panels : Packing::none, arena.used()) {}

Weights::Weights(Arena& arena, const Model& model, Packing packing, Checked start)
    : embedding(arena, model.tensor(Role::embedding),
                model.tied() ? output_packing(model, packing) : packing),
      positions(arena, model.tensor(Role::positions), packing),
      project_in(arena, model.tensor(Role::project_in), packing),
      project_out(arena, model.tensor(Role::project_out), packing),
      layers(arena.take_each<LayerWeights>(
          model.shape().layers,
          [&](size_t layer) { return lay_out_layer(arena, model, layer, packing); })),
      recurrent(arena.take_each<RecurrentWeights>(
          model.shape().recurrent_layers(),
          [&](size_t index) {
            return lay_out_recurrent(arena, model, nth_recurrent_layer(model.shape(), index),
                                     packing);
          })),
      layer_embeddings(arena.take_each<LayerEmbeddingWeights>(
          model.shape().layer_embedding > 0 ? model.shape().layers : 0,
          [&](size_t layer) { return lay_out_layer_embedding(arena, model, layer, packing); })),
      output_norm(norm_before(arena, model, Role::output_norm, model.shape().layers)),
      output(model.tied()
                 ? embedding
                 : Matrix(arena, model.tensor(Role::output), output_packing(model, packing))) {
  bytes_ = arena.since(start);
}

void Weights::load(const Model& model, Team& team) const {
  // Each earlier look at a tensor, as for a fingerprint, mapped up to a huge page of the file.
  model.file().release(model.file().bytes());
  // Threads that first touched a huge page together would each wait while it was cleared.
  team.run([&](Worker& worker) {
    worker.share(divide_up(bytes_.size(), kHugePageBytes), [&](size_t page) {
      const std::span<std::byte> rest = bytes_.subspan(page * kHugePageBytes);
      touch_for_writing(rest.first(std::min(kHugePageBytes, rest.size())));
    });
  });
  for (const Matrix* matrix : {&embedding, &positions, &project_in, &project_out}) {
    matrix->load(model.file(), team);
  }
  const Shape& shape = model.shape();
  for (size_t index = 0; index < shape.layers; ++index) {
    const LayerWeights& layer = layers[index];
    const LayerShape own = shape.layer(index);
    for (const Norm* norm :
         {&layer.attention_norm, &layer.query_norm, &layer.key_norm, &layer.attention_output_norm,
          &layer.feed_forward_norm, &layer.down_norm}) {
      norm->load(model.file());
    }
    if (own.mixer == Mixer::attention) {
      const Tensor mixing = model.tensor(Role::attention_output, index);
      find_output_gains(mixing, layer.output_gains);
      model.file().release(mixing.bytes);
    } else {
      load_recurrent(recurrent[own.recurrent_index], model, index, team);
    }
    if (!layer_embeddings.empty())
      load_layer_embedding(layer_embeddings[index], model, index, team);
    for (const Matrix* matrix : {&layer.query, &layer.key, &layer.value, &layer.attention_output,
                                 &layer.gate, &layer.up, &layer.down}) {
      matrix->load(model.file(), team);
    }
  }
  output_norm.load(model.file());
  // Logits are linear in these gains, so their divisor costs nothing here.
  for (float& gain : output_norm.gains.values) gain /= model.shape().multipliers.logit_divisor;
  if (!model.tied()) output.load(model.file(), team);

  team.run([&](Worker& worker) {
    worker.share(layers.size(), [&](size_t index) {
      const LayerShape own = shape.layer(index);
      std::ranges::fill(layers[index].balance, 1.0F);
      if (!own.has_cache) return;
      HeadChannels(own, shape.norm_epsilon, model.architecture().positions).balance(layers[index]);
    });
  });
  for (size_t index = shape.unshared_layers(); index < shape.layers; ++index) {
    const LayerWeights& owner = layers[shape.layer(index).kv_layer];
    layers[index].balance = owner.balance;
    layers[index].balanced = owner.balanced;
  }
}

MatrixSummary summarize_matrices(const Model& model) {
  MatrixSummary summary;
  for_each_tensor(model.architecture(), model.shape(), model.tied(), [&](const TensorPlace& place) {
    if (!place.spec().is_matrix() || place.role == Role::layer_embedding) return;
    const Tensor tensor = model.tensor(place.role, place.layer);
    const size_t bytes = row_bytes(tensor.type, tensor.columns);
    summary.max_row_bytes = std::max(summary.max_row_bytes, bytes);
    if (place.role == Role::positions) return;  // It is only looked up.
    (is_quantized(tensor.type) ? summary.readers.quantized : summary.readers.floats) = true;
    summary.max_columns = std::max(summary.max_columns, tensor.columns);
  });
  if (output_packing(model, Packing::panels) == Packing::planes) {
    summary.planes_row_bytes = row_bytes(WeightType::q8_0, output_tensor(model).columns);
  }
  return summary;
}

}  // namespace shears
