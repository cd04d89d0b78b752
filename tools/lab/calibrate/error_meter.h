// Measures what several lossy caches cost each head, while an engine reads with a full one.
#pragma once

#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "runtime/decode/engine.h"
#include "tools/lab/calibrate/output_metric.h"
#include "tools/lab/measure/shadow.h"

namespace shears {

// An error is the squared change that a cache makes to the residual stream, over the stream's own
// squared length.
class ErrorMeter final : public Probe {
 public:
  // `options` are the engine's.
  ErrorMeter(const Shape& shape, const OutputMetric& metric, const EngineOptions& options,
             std::span<const CacheOptions> caches);

  // Has the engine read a text from the start. Errors count from `first_scored` on.
  void read(Engine& engine, std::span<const Token> text, size_t first_scored,
            const std::function<void(size_t tokens)>& on_chunk);

  // The mean over the scored tokens. `head` counts through all layers.
  double error(size_t cache, size_t head) const;

 private:
  struct Scratch {
    std::vector<float> changes;
    std::vector<float> products;
  };

  void look(Worker& worker, const LayerInput& input) override;
  void look_after(Worker& worker, const LayerInput& input) override;
  void measure(size_t cache, size_t head, const LayerInput& input, Scratch& scratch);

  Shape shape_;
  const OutputMetric& metric_;
  std::deque<Shadow> shadows_;
  std::vector<Scratch> scratch_;           // One for each thread.
  std::vector<float> inverse_lengths_;     // Of the stream's rows.
  std::vector<std::vector<double>> sums_;  // [cache][head]
  size_t scored_tokens_ = 0;
  bool scoring_ = false;
};

}  // namespace shears
