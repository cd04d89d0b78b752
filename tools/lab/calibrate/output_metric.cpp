#include "tools/lab/calibrate/output_metric.h"

#include <numeric>

#include "runtime/base/checked.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

// Multiplies `rows` of `depth` floats by the matrix that `panels` hold, into rows of `stride`.
void multiply(const Kernels& kernels, const float* input, size_t rows, size_t depth,
              std::span<const std::byte> panels, float* output, size_t stride) {
  const size_t bytes = panel_bytes(WeightType::f32, depth);
  for (size_t i = 0; i < panels.size() / bytes; ++i) {
    kernels.multiply[static_cast<size_t>(WeightType::f32)]({&panels[i * bytes], depth, input, depth,
                                                            rows, output + i * kPanelRows, stride,
                                                            false, nullptr});
  }
}

std::vector<std::byte> panels_of(const std::vector<float>& matrix, size_t columns) {
  const std::span<const std::byte> rows = std::as_bytes(std::span(matrix));
  std::vector<std::byte> panels(rows.size());
  for (size_t i = 0; i < rows.size(); i += panel_bytes(WeightType::f32, columns)) {
    pack_panel(WeightType::f32, &rows[i], kPanelRows, columns, &panels[i]);
  }
  return panels;
}

}  // namespace

OutputMetric::OutputMetric(const Model& model, const Kernels& kernels)
    : kernels_(kernels),
      stride_(divide_up(model.shape().group() * model.shape().head_size, kPanelRows) * kPanelRows) {
  for (size_t layer = 0; layer < model.shape().layers; ++layer) {
    add_layer(model, layer);
    throw_if_interrupted();
  }
}

void OutputMetric::add_layer(const Model& model, size_t layer) {
  const Shape& shape = model.shape();
  const Tensor tensor = model.tensor(Role::attention_output, layer);
  const size_t size = shape.group() * shape.head_size;

  std::vector transposed(shape.kv_heads, std::vector<float>(stride_ * shape.width));
  std::vector<float> values(tensor.columns);
  for (size_t row = 0; row < shape.width; ++row) {
    decode_row(tensor.type, &tensor.bytes[row * row_bytes(tensor.type, tensor.columns)],
               tensor.columns, values.data());
    for (size_t i = 0; i < values.size(); ++i) {
      transposed[i / size][i % size * shape.width + row] = values[i];
    }
  }
  std::vector<float> square(stride_ * stride_);
  for (const std::vector<float>& columns : transposed) {
    multiply(kernels_, columns.data(), stride_, shape.width, panels_of(columns, shape.width),
             square.data(), stride_);
    panels_.push_back(panels_of(square, stride_));
  }
}

double OutputMetric::measure(size_t head, std::span<const float> changes,
                             std::span<float> scratch) const {
  multiply(kernels_, changes.data(), changes.size() / stride_, stride_, panels_[head],
           scratch.data(), stride_);
  return std::transform_reduce(changes.begin(), changes.end(), scratch.begin(), 0.0);
}

}  // namespace shears
