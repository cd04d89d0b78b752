// The forward pass. A chunk of a prompt, one new token and several conversations' tokens all take
// the same path.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/status.h"
#include "runtime/base/team.h"
#include "runtime/cache/cache.h"
#include "runtime/decode/attention.h"
#include "runtime/decode/head_channels.h"
#include "runtime/decode/options.h"
#include "runtime/decode/probe.h"
#include "runtime/decode/products.h"
#include "runtime/decode/rows.h"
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
    size_t logit_rows;  // How many of the last tokens need logits.
  };

  Decoder(Arena& arena, const Model& model, const Budget& budget, const EngineOptions& options);
  Status build(const Model& model);

  // The runs have been checked: their caches differ and have room, their tokens are in the
  // vocabulary, and their tokens and logits fit the options.
  void forward(std::span<const Run> runs, Probe* probe);

  // Has the questions vote on what the cache keeps, and leaves no other trace of them.
  void ask(const Cache& cache, const Questions& questions);

  const Shape& shape() const { return shape_; }
  const Weights& weights() const { return weights_; }
  const Attention& attention() const { return attention_; }
  // Those that the last forward() was asked for, run after run.
  std::span<const float> logits(size_t row) const { return {logits_[row], shape_.vocabulary}; }

 private:
  struct RowScratch {
    std::span<std::byte> bytes;
    std::span<float> values;
  };

  Decoder(Arena& arena, const Model& model, const Budget& budget, const EngineOptions& options,
          const MatrixSummary& matrices);

  void embed(Worker& worker, std::span<const Token> tokens, uint64_t position, size_t row) const;
  void project_tokens(Worker& worker, size_t rows) const;
  template <class Attend>
  void run_layer(Worker& worker, size_t rows, size_t index, bool predicts, Attend attend) const;
  void add_branch(Worker& worker, const ProductInput& input, size_t rows, const Matrix& matrix,
                  const Norm& norm) const;
  void predict(Worker& worker, std::span<const Run> runs) const;
  void normalize(Worker& worker, size_t row, const Norm& norm, size_t to_row) const;

  const Kernels& kernels_;
  Shape shape_;
  Activate* activate_;
  float embedding_scale_;
  HeadChannels channels_;
  bool owns_weights_;
  Weights weights_;

  Rows residual_;           // [chunk][width]: the residual stream.
  ProductInput normed_;     // [chunk][width]
  Rows branch_;             // A product that cannot join the stream as it is, if there is any.
  ProductInput projected_;  // [chunk][projected_width]
  Projections projections_;
  ProductInput attended_;  // [chunk][heads * head_size]
  ProductInput hidden_;    // [chunk][feed_forward]
  Rows logits_;

  Team team_;
  Products products_;
  Attention attention_;
  std::span<RowScratch> scratch_;  // One for each thread.
};

}  // namespace shears
