// Measures what several lossy caches cost each head, while an engine reads with a full one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "kernels/kernels.h"
#include "runtime/decode/engine.h"
#include "runtime/model/model.h"
#include "tools/lab/measure/shadow.h"
#include "tools/support/program/interrupt.h"

namespace shears {

using Text = std::vector<Token>;

// Has the first conversation read `text` from the start, by a call of `forward(run, scored)` for
// each chunk. None straddles `first_scored`, and none asks for logits.
template <class Forward>
void for_each_chunk(Engine& engine, std::span<const Token> text, size_t first_scored,
                    Forward forward) {
  Sequence& conversation = engine.sequences()[0];
  conversation.cache().clear();
  for (size_t at = 0; at < text.size();) {
    throw_if_interrupted();
    const bool scored = at >= first_scored;
    const size_t count =
        std::min(engine.max_tokens(conversation), (scored ? text.size() : first_scored) - at);
    forward(Run{&conversation, text.subspan(at, count), Logits::none}, scored);
    at += count;
  }
}

// How large a change in one KV head's attention is, once it has reached the residual stream.
// With W the head's columns of the output projection, the squared length of W x is x' (W'W) x. That
// matrix is as small as the head, so no change has to be multiplied out to the model's width.
class OutputMetric {
 public:
  OutputMetric(const Model& model, const Kernels& kernels);

  // A change is the outputs of the head's query heads, side by side, and zeros up to this.
  size_t stride() const { return stride_; }

  // The sum of the squared lengths of the rows of `changes`. `head` counts through all layers, and
  // `scratch` is as large as `changes`.
  double measure(size_t head, std::span<const float> changes, std::span<float> scratch) const;

 private:
  void add_layer(const Model& model, size_t layer);

  const Kernels& kernels_;
  size_t stride_;
  std::vector<std::vector<std::byte>> panels_;  // W'W of each head.
};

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
