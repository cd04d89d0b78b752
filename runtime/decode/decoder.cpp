#include "runtime/decode/decoder.h"

#include <algorithm>
#include <cmath>

namespace shears {
namespace {

Activate* kernel_of(Activation activation, const Kernels& kernels) {
  if (activation == Activation::silu) return kernels.silu;
  return activation == Activation::gelu ? kernels.gelu : kernels.relu;
}

size_t branch_columns(const Model& model) {
  const bool normed = model.architecture().find(Role::down_norm) != nullptr;
  return std::max(normed ? model.shape().width : 0, model.shape().projected_width);
}

}  // namespace

Decoder::Decoder(Arena& arena, const Model& model, const Budget& budget,
                 const EngineOptions& options)
    : Decoder(arena, model, budget, options, summarize_matrices(model)) {}

Decoder::Decoder(Arena& arena, const Model& model, const Budget& budget,
                 const EngineOptions& options, const MatrixSummary& matrices)
    : kernels_(*options.kernels),
      shape_(model.shape()),
      activate_(kernel_of(model.architecture().activation, kernels_)),
      embedding_scale_(
          model.architecture().scales_embedding ? std::sqrt(static_cast<float>(shape_.width)) : 1),
      channels_(model),
      owns_weights_(options.weights == nullptr),
      weights_(owns_weights_ ? Weights(arena.charge_to(Category::weights), model, options.repack)
                             : *options.weights),
      residual_(arena.charge_to(Category::activations), options.rows(), shape_.width),
      normed_(arena, options.rows(), shape_.width, matrices.readers),
      branch_(arena, branch_columns(model) > 0 ? options.rows() : 0, branch_columns(model)),
      projected_(arena, shape_.projected_width > 0 ? options.rows() : 0, shape_.projected_width,
                 matrices.readers),
      projections_(arena, shape_, options.rows()),
      attended_(arena, options.rows(), shape_.heads * shape_.head_size, matrices.readers),
      hidden_(arena, options.rows(), shape_.feed_forward, matrices.readers),
      logits_(arena, options.logit_rows(), shape_.vocabulary),
      team_(arena.charge_to(Category::scratch), options.threads),
      products_(arena, matrices, options),
      attention_(arena, shape_, budget, options) {
  scratch_ = arena.take_each<RowScratch>(options.threads, [&](size_t) {
    return RowScratch{.bytes = arena.take<std::byte>(matrices.max_row_bytes),
                      .values = arena.take<float>(std::max(shape_.width, shape_.projected_width))};
  });
}

Status Decoder::build(const Model& model) {
  SHEARS_TRY(team_.start());
  if (owns_weights_) weights_.load(model, team_);
  attention_.build();
  return {};
}

void Decoder::forward(std::span<const Run> runs, Probe* probe) {
  const bool predicts = std::ranges::any_of(runs, &Run::logit_rows);
  team_.run([&](Worker& worker) {
    size_t rows = 0;
    for (const Run& run : runs) {
      embed(worker, run.tokens, run.cache->position(), rows);
      rows += run.tokens.size();
    }
    project_tokens(worker, rows);
    for (size_t layer = 0; layer < shape_.layers; ++layer) {
      run_layer(worker, rows, layer, predicts, [&] {
        const LayerInput input{layer, rows, residual_, projections_};
        if (probe != nullptr) probe->look(worker, input);
        size_t first = 0;
        for (const Run& run : runs) {
          attention_.attend(worker, *run.cache, layer, projections_, first, run.tokens.size());
          first += run.tokens.size();
        }
        if (probe != nullptr) probe->look_after(worker, input);
      });
    }
    predict(worker, runs);
  });
  for (const Run& run : runs) run.cache->advance(run.tokens.size());
}

void Decoder::ask(const Cache& cache, const Questions& questions) {
  team_.run([&](Worker& worker) {
    size_t rows = 0;
    for (size_t i = 0; i < questions.size(); rows += questions[i++].size()) {
      embed(worker, questions[i], cache.position(), rows);
    }
    project_tokens(worker, rows);
    for (size_t layer = 0; layer < shape_.layers; ++layer) {
      run_layer(worker, rows, layer, /*predicts=*/false,
                [&] { attention_.ask(worker, cache, layer, projections_, questions); });
    }
  });
}

void Decoder::embed(Worker& worker, std::span<const Token> tokens, uint64_t position,
                    size_t row) const {
  worker.share(tokens.size(), [&](size_t i) {
    const RowScratch& scratch = scratch_[worker.index()];
    const std::span<float> stream(residual_[row + i], shape_.width);
    if (weights_.positions.empty()) {
      std::ranges::fill(stream, 0.0F);
    } else {
      weights_.positions.read_row(to_size(position + i), scratch.bytes, stream);
    }
    const std::span<float> token = scratch.values.first(weights_.embedding.columns());
    weights_.embedding.read_row(tokens[i], scratch.bytes, token);
    if (weights_.project_in.empty()) {
      kernels_.add_scaled(token.data(), embedding_scale_, token.size(), stream.data());
    } else {
      projected_.store(kernels_, row + i, 0, token);
    }
    attention_.set_position(row + i, position + i);
  });
}

void Decoder::project_tokens(Worker& worker, size_t rows) const {
  if (!weights_.project_in.empty()) add_branch(worker, projected_, rows, weights_.project_in, {});
}

template <class Attend>
void Decoder::run_layer(Worker& worker, size_t rows, size_t index, bool predicts,
                        Attend attend) const {
  const LayerWeights& layer = weights_.layers[index];

  worker.share(rows, [&](size_t row) { normalize(worker, row, layer.attention_norm, row); });
  products_.multiply(worker, normed_, rows,
                     {{layer.query, projections_.queries},
                      {layer.key, projections_.keys},
                      {layer.value, projections_.values}});
  if (channels_.need_preparing(layer)) {
    worker.share(rows, [&](size_t row) {
      channels_.prepare(kernels_, layer, projections_.queries[row], projections_.keys[row]);
    });
  }
  attend();
  if (index + 1 == shape_.layers && !predicts) return;  // Only logits would need the rest.

  worker.share(rows, [&](size_t row) {
    attended_.store(kernels_, row, 0, {projections_.queries[row], shape_.heads * shape_.head_size});
  });
  add_branch(worker, attended_, rows, layer.attention_output, layer.attention_output_norm);

  worker.share(rows, [&](size_t row) { normalize(worker, row, layer.feed_forward_norm, row); });
  products_.expand(worker, normed_, rows, layer.gate, layer.up, activate_, hidden_);
  add_branch(worker, hidden_, rows, layer.down, layer.down_norm);
}

// stream += norm(input x matrix)
void Decoder::add_branch(Worker& worker, const ProductInput& input, size_t rows,
                         const Matrix& matrix, const Norm& norm) const {
  if (norm.empty()) {
    return products_.multiply(worker, input, rows,
                              {{.matrix = matrix, .output = residual_, .accumulate = true}});
  }
  products_.multiply(worker, input, rows, {{matrix, branch_}});
  worker.share(rows, [&](size_t row) {
    norm.apply(kernels_, branch_[row], shape_.norm_epsilon, {branch_[row], shape_.width});
    kernels_.add_scaled(branch_[row], 1, shape_.width, residual_[row]);
  });
}

void Decoder::predict(Worker& worker, std::span<const Run> runs) const {
  size_t end = 0;
  size_t wanted = 0;
  for (const Run& run : runs) {
    end += run.tokens.size();
    worker.share(run.logit_rows, [&](size_t i) {
      normalize(worker, end - run.logit_rows + i, weights_.output_norm, wanted + i);
    });
    wanted += run.logit_rows;
  }
  if (wanted == 0) return;
  if (weights_.project_out.empty()) {
    return products_.multiply(worker, normed_, wanted, {{weights_.output, logits_}});
  }
  products_.multiply(worker, normed_, wanted, {{weights_.project_out, branch_}});
  worker.share(wanted, [&](size_t row) {
    projected_.store(kernels_, row, 0, {branch_[row], shape_.projected_width});
  });
  products_.multiply(worker, projected_, wanted, {{weights_.output, logits_}});
}

void Decoder::normalize(Worker& worker, size_t row, const Norm& norm, size_t to_row) const {
  const std::span<float> normed = scratch_[worker.index()].values.first(shape_.width);
  norm.apply(kernels_, residual_[row], shape_.norm_epsilon, normed);
  if (shape_.norms_after) std::ranges::copy(normed, residual_[row]);
  normed_.store(kernels_, to_row, 0, normed);
}

}  // namespace shears
