#include "runtime/decode/weights.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/base/pages.h"

namespace shears {
namespace {

// How much of the file is read between two releases of its pages.
constexpr size_t kRepackBytes = 1 << 20;

// A norm that follows a branch precedes the next, so every model's norms can come first.
Norm norm_before(Arena& arena, const Model& model, Role role, size_t layer) {
  if (!model.shape().norms_after) return {arena, model, role, layer};
  if (role == Role::feed_forward_norm) return {arena, model, Role::attention_norm, layer};
  return layer == 0 ? Norm() : Norm(arena, model, Role::feed_forward_norm, layer - 1);
}

LayerWeights lay_out_layer(Arena& arena, const Model& model, size_t layer, bool repack) {
  const auto matrix = [&](Role role) {
    return Matrix(arena, model.tensor(role, layer), repack, model.bias(role, layer));
  };
  const auto norm = [&](Role role) { return Norm(arena, model, role, layer); };
  return {.attention_norm = norm_before(arena, model, Role::attention_norm, layer),
          .query = matrix(Role::query),
          .key = matrix(Role::key),
          .value = matrix(Role::value),
          .query_norm = norm(Role::query_norm),
          .key_norm = norm(Role::key_norm),
          .attention_output = matrix(Role::attention_output),
          .attention_output_norm = norm(Role::attention_output_norm),
          .feed_forward_norm = norm_before(arena, model, Role::feed_forward_norm, layer),
          .gate = matrix(Role::gate),
          .up = matrix(Role::up),
          .down = matrix(Role::down),
          .down_norm = norm(Role::down_norm),
          .balance = arena.take<float>(model.shape().size_of(Extent::all_kv_heads, layer) / 2)};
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

}  // namespace

WeightVector::WeightVector(Arena& arena, GgufFloats vector, size_t unit)
    : source(vector), values(arena.take<float>(Checked(vector.size()).rounded_up(unit))) {}

void WeightVector::load() const {
  for (size_t i = 0; i < values.size(); ++i) values[i] = i < source.size() ? source[i] : 0;
}

Norm::Norm(Arena& arena, const Model& model, Role role, size_t layer)
    : gains(arena, model.vector(role, layer)), biases(arena, model.bias(role, layer)) {}

void Norm::load() const {
  gains.load();
  biases.load();
}

void Norm::apply(const Kernels& kernels, const float* input, float epsilon,
                 std::span<float> output) const {
  if (empty()) return static_cast<void>(std::copy_n(input, output.size(), output.data()));
  const bool is_layer_norm = !biases.values.empty();
  if (is_layer_norm) kernels.center(input, output.size(), output.data());
  kernels.rms_norm(is_layer_norm ? output.data() : input, gains.values.data(), output.size(),
                   epsilon, output.data());
  if (is_layer_norm) kernels.add_scaled(biases.values.data(), 1, output.size(), output.data());
}

Matrix::Matrix(Arena& arena, const Tensor& tensor, bool repack, GgufFloats bias)
    : tensor_(tensor),
      panel_bytes_(panel_bytes(tensor_.type, tensor_.columns)),
      packed_(arena.take<std::byte>(Checked(repack ? panels() : 0) * panel_bytes_)),
      bias_(arena, bias, kPanelRows) {}

void Matrix::load(const MappedFile& file, Team& team) const {
  bias_.load();
  if (packed_.empty()) return;
  const size_t round = divide_up(kRepackBytes, panel_bytes_);
  for (size_t first = 0; first < panels(); first += round) {
    const size_t count = std::min(round, panels() - first);
    team.run([&](Worker& worker) {
      worker.share(count, [&](size_t i) {
        touch_for_reading(file_rows(first + i, 2));  // A prefetch would not map the next panel.
        pack(first + i, packed_panel(first + i));
      });
    });
    file.release(file_rows(first, count));
  }
}

const std::byte* Matrix::panel(size_t index, std::span<std::byte> scratch) const {
  if (!packed_.empty()) return packed_panel(index);
  pack(index, scratch.data());
  return scratch.data();
}

void Matrix::read_row(size_t row, std::span<std::byte> scratch, std::span<float> values) const {
  const std::byte* bytes = &tensor_.bytes[row * row_bytes(type(), columns())];
  if (!packed_.empty()) {
    unpack_row(type(), packed_panel(row / kPanelRows), row % kPanelRows, values.size(),
               scratch.data());
    bytes = scratch.data();
  }
  decode_row(type(), bytes, values.size(), values.data());
}

std::span<const std::byte> Matrix::file_rows(size_t first_panel, size_t panels) const {
  const std::span<const std::byte> rest = tensor_.bytes.subspan(first_panel * panel_bytes_);
  return rest.first(std::min(panels * panel_bytes_, rest.size()));
}

std::byte* Matrix::packed_panel(size_t index) const { return &packed_[index * panel_bytes_]; }

void Matrix::pack(size_t index, std::byte* panel) const {
  const size_t rows = std::min(kPanelRows, tensor_.rows - index * kPanelRows);
  pack_panel(type(), file_rows(index, 1).data(), rows, columns(), panel);
}

HeadChannels::HeadChannels(const LayerShape& layer, float epsilon, Positions positions)
    : pairs_(layer.head_size / 2),
      group_(layer.group()),
      kv_heads_(layer.kv_heads),
      epsilon_(epsilon),
      neox_(positions == Positions::rope_neox) {}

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

Weights::Weights(Arena& arena, const Model& model, bool repack)
    : Weights(arena, model, repack, arena.used()) {}

Weights::Weights(Arena& arena, const Model& model, bool repack, Checked start)
    : embedding(arena, model.tensor(Role::embedding), repack),
      positions(arena, model.tensor(Role::positions), repack),
      project_in(arena, model.tensor(Role::project_in), repack),
      project_out(arena, model.tensor(Role::project_out), repack),
      layers(arena.take_each<LayerWeights>(
          model.shape().layers,
          [&](size_t layer) { return lay_out_layer(arena, model, layer, repack); })),
      output_norm(norm_before(arena, model, Role::output_norm, model.shape().layers)),
      output(model.tied() ? embedding : Matrix(arena, model.tensor(Role::output), repack)) {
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
  for (LayerWeights& layer : layers) {
    for (const Norm* norm :
         {&layer.attention_norm, &layer.query_norm, &layer.key_norm, &layer.attention_output_norm,
          &layer.feed_forward_norm, &layer.down_norm}) {
      norm->load();
    }
    for (const Matrix* matrix : {&layer.query, &layer.key, &layer.value, &layer.attention_output,
                                 &layer.gate, &layer.up, &layer.down}) {
      matrix->load(model.file(), team);
    }
  }
  output_norm.load();
  if (!model.tied()) output.load(model.file(), team);

  const Shape& shape = model.shape();
  team.run([&](Worker& worker) {
    worker.share(layers.size(), [&](size_t layer) {
      HeadChannels(shape.layer(layer), shape.norm_epsilon, model.architecture().positions)
          .balance(layers[layer]);
    });
  });
}

MatrixSummary summarize_matrices(const Model& model) {
  MatrixSummary summary;
  for_each_tensor(model.architecture(), model.shape(), model.tied(), [&](const TensorPlace& place) {
    if (place.spec().is_vector()) return;
    const Tensor tensor = model.tensor(place.role, place.layer);
    const size_t bytes = row_bytes(tensor.type, tensor.columns);
    summary.max_row_bytes = std::max(summary.max_row_bytes, bytes);
    if (place.role == Role::positions) return;  // It is only looked up.
    (is_quantized(tensor.type) ? summary.readers.quantized : summary.readers.floats) = true;
    summary.max_columns = std::max(summary.max_columns, tensor.columns);
  });
  return summary;
}

}  // namespace shears
