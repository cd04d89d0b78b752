// The forward pass. A chunk of a prompt, one new token and several conversations' tokens all take
// the same path.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/status.h"
#include "runtime/base/system/team.h"
#include "runtime/cache/cache.h"
#include "runtime/decode/layer_embedding.h"
#include "runtime/decode/options.h"
#include "runtime/decode/output_layer.h"
#include "runtime/decode/products.h"
#include "runtime/decode/recurrence.h"
#include "runtime/decode/rows.h"
#include "runtime/decode/self_attention.h"
#include "runtime/decode/weights.h"
#include "runtime/model/model.h"
#include "runtime/text/token.h"

namespace shears {

class Decoder {
 public:
  // The next tokens of one conversation.
  struct Run {
    Cache* cache;
    std::span<const Token> tokens;
    size_t logit_rows;       // How many of the last tokens need logits.
    bool has_draft = false;  // Whether all but the first are one. Only a pass's sole run has that.
  };

  Decoder(Arena& arena, const Model& model, const Budget& budget, const EngineOptions& options);
  Status build(const Model& model);

  // The runs have been checked: their caches differ and have room, their tokens are in the
  // vocabulary, and their tokens and logits fit the options. If layers share keys and values, the
  // tokens of a run that need logits lie in one step.
  void forward(std::span<const Run> runs, Probe* probe);

  // Has the questions vote on what the cache keeps, and leaves no other trace of them.
  void ask(Cache& cache, const Questions& questions);

  // Ends a late pin, and moves its keys by `distance` positions.
  void place_late_pin(Cache& cache, int64_t distance) const {
    attention_.place_late_pin(cache, distance);
  }

  const Shape& shape() const { return shape_; }
  const Speculation& speculation() const { return speculation_; }
  const Weights& weights() const { return weights_; }
  // It has the rows that the last forward() was asked to predict from, run after run.
  OutputLayer& output() { return output_; }
  const OutputLayer& output() const { return output_; }

 private:
  // The rows that go through the layers together.
  struct Pass {
    std::span<const Run> runs;
    const Questions*
        questions;  // If there are any, they are the rows, and ask the only run's cache.
    Probe* probe;
    size_t rows;
    bool predicts;
  };
  struct RowScratch {
    std::span<std::byte> bytes;
    std::span<float> values;
  };

  Decoder(Arena& arena, const Model& model, const Budget& budget, const EngineOptions& options,
          const MatrixSummary& matrices);

  void embed(Worker& worker, std::span<const Token> tokens, uint64_t position, size_t row) const;
  void project_tokens(Worker& worker, size_t rows) const;
  size_t keep_predicting_rows(Worker& worker, std::span<const Run> runs) const;
  void run_layer(Worker& worker, const Pass& pass, size_t index) const;
  void normalize(Worker& worker, size_t rows, const Norm& norm) const;
  std::span<const float> normalize_row(Worker& worker, size_t row, const Norm& norm) const;
  void mix(Worker& worker, const Pass& pass, size_t index) const;
  void recur(Worker& worker, const Pass& pass, const LayerShape& layer) const;
  void self_attention(Worker& worker, const Pass& pass, size_t index,
                      const LayerShape& layer) const;
  void attend(Worker& worker, const Pass& pass, const LayerShape& layer) const;
  void store_attention(size_t row, const LayerShape& layer) const;
  void add_layer_embedding(Worker& worker, size_t rows, size_t index) const;
  void feed_forward(Worker& worker, size_t rows, const LayerWeights& weights) const;
  void add(Worker& worker, size_t rows, const ProductInput& input, const Matrix& matrix,
           const Norm& norm) const;
  void predict(Worker& worker, std::span<const Run> runs) const;

  const Kernels& kernels_;
  Shape shape_;
  Activate* activate_;
  // The residual stream is held divided by the multiplier of its branches, so that products join
  // it as they are. These two make up for that.
  float embedding_scale_;
  float residual_epsilon_;
  Positions positions_;
  bool normalizes_values_;
  bool owns_weights_;
  Weights weights_;

  Rows residual_;           // [chunk][width]: the residual stream.
  ProductInput normed_;     // [chunk][width]
  Rows branch_;             // A product that cannot join the residual as it is, if there is any.
  ProductInput projected_;  // [chunk][projected_width]
  Projections projections_;
  Rows gated_queries_;             // Each head's query and its gate, if the model has those.
  std::span<float> query_scales_;  // [chunk], if the model has any.
  ProductInput mixed_;             // The mixer's output.
  ProductInput hidden_;            // [chunk][feed_forward]

  Team team_;
  Products products_;
  SelfAttention attention_;
  OutputLayer output_;  // It works between passes, and so shares the attention's scratch.
  Speculation speculation_;
  std::span<Recurrence> recurrence_;  // These two have one element, or none.
  std::span<LayerEmbedding> layer_embedding_;
  std::span<RowScratch> scratch_;  // One for each thread.
};

}  // namespace shears
