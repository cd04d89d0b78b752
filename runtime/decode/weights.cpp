#include "runtime/decode/weights.h"

#include <algorithm>

#include "runtime/base/pages.h"
#include "runtime/decode/head_channels.h"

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
          .balance = arena.take<float>(model.shape().size_of(Extent::all_kv_heads) / 2)};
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

  const HeadChannels channels(model);
  team.run([&](Worker& worker) {
    worker.share(layers.size(), [&](size_t layer) { channels.balance(layers[layer]); });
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
