#include "runtime/decode/weights.h"

#include <algorithm>
#include <cstring>

#include "runtime/base/pages.h"

namespace shears {
namespace {

// How much of the file is read between two releases of its pages.
constexpr size_t kRepackBytes = 1 << 20;

void copy_gains(const Tensor& tensor, std::span<float> gains) {
  std::memcpy(gains.data(), tensor.bytes.data(), gains.size_bytes());
}

}  // namespace

Matrix::Matrix(Arena& arena, const Tensor& tensor, bool repack)
    : tensor_(tensor), panel_bytes_(panel_bytes(tensor.type, tensor.columns)) {
  if (repack) packed_ = arena.take<std::byte>(Checked(panels()) * panel_bytes_);
}

void Matrix::load(const MappedFile& file, Team& team) const {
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

void Matrix::read_row(size_t row, std::span<std::byte> scratch, float* values) const {
  const std::byte* bytes = &tensor_.bytes[row * row_bytes(type(), columns())];
  if (!packed_.empty()) {
    unpack_row(type(), packed_panel(row / kPanelRows), row % kPanelRows, columns(), scratch.data());
    bytes = scratch.data();
  }
  decode_row(type(), bytes, columns(), values);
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
    : embedding(arena, model.tensor(Role::embedding), repack), output(embedding) {
  const size_t width = model.shape().width;
  layers = arena.take_each<LayerWeights>(model.shape().layers, [&](size_t layer) {
    const auto matrix = [&](Role role) { return Matrix(arena, model.tensor(role, layer), repack); };
    return LayerWeights{.attention_norm = arena.take<float>(width),
                        .query = matrix(Role::query),
                        .key = matrix(Role::key),
                        .value = matrix(Role::value),
                        .attention_output = matrix(Role::attention_output),
                        .feed_forward_norm = arena.take<float>(width),
                        .gate = matrix(Role::gate),
                        .up = matrix(Role::up),
                        .down = matrix(Role::down)};
  });
  output_norm = arena.take<float>(width);
  if (!model.tied()) output = Matrix(arena, model.tensor(Role::output), repack);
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
  embedding.load(model.file(), team);
  for (size_t i = 0; i < layers.size(); ++i) {
    const LayerWeights& layer = layers[i];
    copy_gains(model.tensor(Role::attention_norm, i), layer.attention_norm);
    copy_gains(model.tensor(Role::feed_forward_norm, i), layer.feed_forward_norm);
    for (const Matrix* matrix : {&layer.query, &layer.key, &layer.value, &layer.attention_output,
                                 &layer.gate, &layer.up, &layer.down}) {
      matrix->load(model.file(), team);
    }
  }
  copy_gains(model.tensor(Role::output_norm), output_norm);
  if (!model.tied()) output.load(model.file(), team);
}

MatrixSummary summarize_matrices(const Model& model) {
  MatrixSummary summary;
  for (const TensorSpec& spec : model.architecture().tensors) {
    if (spec.is_vector()) continue;
    for (size_t layer = 0; layer < (is_per_layer(spec.role) ? model.shape().layers : 1); ++layer) {
      const Tensor tensor = model.tensor(spec.role, layer);
      (is_quantized(tensor.type) ? summary.readers.quantized : summary.readers.floats) = true;
      summary.most_columns = std::max(summary.most_columns, tensor.columns);
      summary.most_row_bytes =
          std::max(summary.most_row_bytes, row_bytes(tensor.type, tensor.columns));
    }
  }
  return summary;
}

}  // namespace shears
