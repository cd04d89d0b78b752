#include "tools/lab/calibrate/error_meter.h"

#include <cmath>
#include <numeric>

#include "runtime/base/checked.h"
#include "tools/support/program/failure.h"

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
    if (model.shape().layer(layer).has_cache) add_layer(model, layer);
    throw_if_interrupted();
  }
}

void OutputMetric::add_layer(const Model& model, size_t layer) {
  const Shape& shape = model.shape();
  const Tensor tensor = model.tensor(Role::attention_output, layer);
  const size_t size = shape.group() * shape.layer(layer).head_size;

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

ErrorMeter::ErrorMeter(const Shape& shape, const OutputMetric& metric, const EngineOptions& options,
                       std::span<const CacheOptions> caches)
    : shape_(shape),
      metric_(metric),
      scratch_(options.threads, {std::vector<float>(options.chunk * metric.stride()),
                                 std::vector<float>(options.chunk * metric.stride())}),
      inverse_lengths_(options.chunk),
      sums_(caches.size(), std::vector<double>(shape.all_kv_heads())) {
  for (const CacheOptions& cache : caches) shadows_.emplace_back(shape, options, cache);
}

void ErrorMeter::read(Engine& engine, std::span<const Token> text, size_t first_scored,
                      const std::function<void(size_t tokens)>& on_chunk) {
  for (Shadow& shadow : shadows_) shadow.cache().clear();
  for_each_chunk(engine, text, first_scored, [&](const Run& run, bool scored) {
    scoring_ = scored;
    check(engine.forward({&run, 1}, this));
    for (Shadow& shadow : shadows_) shadow.cache().advance(run.tokens.size());
    on_chunk(run.tokens.size());
  });
  scored_tokens_ += text.size() - first_scored;
}

double ErrorMeter::error(size_t cache, size_t head) const {
  return std::max(sums_[cache][head], 0.0) / static_cast<double>(scored_tokens_);
}

void ErrorMeter::look(Worker& worker, const LayerInput& input) {
  for (Shadow& shadow : shadows_) shadow.attend(worker, input);
}

void ErrorMeter::look_after(Worker& worker, const LayerInput& input) {
  if (!scoring_) return;
  worker.share(input.rows, [&](size_t row) {
    const float* residual = input.residual[row];
    const float squares = std::transform_reduce(residual, residual + shape_.width, residual, 0.0F);
    inverse_lengths_[row] = 1 / std::sqrt(squares + kMinMagnitude);
  });
  worker.share(shadows_.size() * shape_.kv_heads, [&](size_t i) {
    measure(i / shape_.kv_heads, i % shape_.kv_heads, input, scratch_[worker.index()]);
  });
}

void ErrorMeter::measure(size_t cache, size_t head, const LayerInput& input, Scratch& scratch) {
  const LayerShape layer = shape_.layer(input.layer);
  const size_t size = layer.group() * layer.head_size;
  for (size_t row = 0; row < input.rows; ++row) {
    const float* exact = input.projections.attention_output[row] + head * size;
    const float* lossy = shadows_[cache].output()[row] + head * size;
    float* change = &scratch.changes[row * metric_.stride()];
    for (size_t i = 0; i < size; ++i) change[i] = (lossy[i] - exact[i]) * inverse_lengths_[row];
    std::fill(change + size, change + metric_.stride(), 0.0F);
  }
  const size_t index = layer.first_kv_head + head;
  sums_[cache][index] += metric_.measure(
      index, std::span(scratch.changes).first(input.rows * metric_.stride()), scratch.products);
}

}  // namespace shears
