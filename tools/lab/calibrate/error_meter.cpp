#include "tools/lab/calibrate/error_meter.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tools/lab/calibrate/chunks.h"
#include "tools/support/program/failure.h"

namespace shears {

ErrorMeter::ErrorMeter(const Shape& shape, const OutputMetric& metric, const EngineOptions& options,
                       std::span<const CacheOptions> caches)
    : shape_(shape),
      metric_(metric),
      scratch_(options.threads, {std::vector<float>(options.chunk * metric.stride()),
                                 std::vector<float>(options.chunk * metric.stride())}),
      inverse_lengths_(options.chunk),
      sums_(caches.size(), std::vector<double>(shape.layers * shape.kv_heads)) {
  EngineOptions lossy = options;
  for (const CacheOptions& cache : caches) {
    lossy.cache = cache;
    shadows_.emplace_back(shape, lossy);
  }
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
    const float* stream = input.stream[row];
    const float squares = std::transform_reduce(stream, stream + shape_.width, stream, 0.0F);
    inverse_lengths_[row] = 1 / std::sqrt(squares + kMinMagnitude);
  });
  worker.share(shadows_.size() * shape_.kv_heads, [&](size_t i) {
    measure(i / shape_.kv_heads, i % shape_.kv_heads, input, scratch_[worker.index()]);
  });
}

void ErrorMeter::measure(size_t cache, size_t head, const LayerInput& input, Scratch& scratch) {
  const size_t size = shape_.group() * shape_.head_size;
  for (size_t row = 0; row < input.rows; ++row) {
    const float* exact = input.projections.queries[row] + head * size;
    const float* lossy = shadows_[cache].output()[row] + head * size;
    float* change = &scratch.changes[row * metric_.stride()];
    for (size_t i = 0; i < size; ++i) change[i] = (lossy[i] - exact[i]) * inverse_lengths_[row];
  }
  const size_t index = input.layer * shape_.kv_heads + head;
  sums_[cache][index] += metric_.measure(
      index, std::span(scratch.changes).first(input.rows * metric_.stride()), scratch.products);
}

}  // namespace shears
