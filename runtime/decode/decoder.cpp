#include "runtime/decode/decoder.h"

#include <algorithm>
#include <cmath>

#include "runtime/base/assert.h"

namespace shears {
namespace {

Activate* kernel_of(Activation activation, const Kernels& kernels) {
  if (activation == Activation::silu) return kernels.silu;
  return activation == Activation::gelu ? kernels.gelu : kernels.relu;
}

size_t branch_columns(const Model& model) {
  const bool normed = model.architecture().find(Role::down_norm) != nullptr;
  return std::max(normed ? model.shape().width : 0, model.shape().projected_width.value_or(0));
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
      positions_(model.architecture().positions),
      owns_weights_(options.weights == nullptr),
      weights_(owns_weights_ ? Weights(arena.charge_to(Category::weights), model, options.repack)
                             : *options.weights),
      residual_(arena.charge_to(Category::activations), options.rows(), shape_.width),
      normed_(arena, options.rows(), shape_.width, matrices.readers),
      branch_(arena, branch_columns(model) > 0 ? options.rows() : 0, branch_columns(model)),
      projected_(arena, shape_.projected_width ? options.rows() : 0,
                 shape_.projected_width.value_or(0), matrices.readers),
      projections_(arena, shape_, options.rows()),
      mixed_(arena, options.rows(), shape_.heads * shape_.head_size, matrices.readers),
      hidden_(arena, options.rows(), shape_.feed_forward, matrices.readers),
      logits_(arena, options.logit_rows(), shape_.vocabulary),
      team_(arena.charge_to(Category::scratch), options.threads),
      products_(arena, matrices, options),
      attention_(arena, shape_, budget, options) {
  scratch_ = arena.take_each<RowScratch>(options.threads, [&](size_t) {
    return RowScratch{
        .bytes = arena.take<std::byte>(matrices.max_row_bytes),
        .values = arena.take<float>(std::max(shape_.width, shape_.size_of(Extent::token_width)))};
  });
}

Status Decoder::build(const Model& model) {
  SHEARS_TRY(team_.start());
  if (owns_weights_) weights_.load(model, team_);
  attention_.build(shape_);
  return {};
}

void Decoder::forward(std::span<const Run> runs, Probe* probe) {
  Pass pass{runs, nullptr, probe, 0, std::ranges::any_of(runs, &Run::logit_rows)};
  for (const Run& run : runs) {
    SHEARS_ASSERT(run.tokens.size() <= run.cache->room() && run.logit_rows <= run.tokens.size());
    pass.rows += run.tokens.size();
  }
  team_.run([&](Worker& worker) {
    size_t row = 0;
    for (const Run& run : runs) {
      embed(worker, run.tokens, run.cache->position(), row);
      row += run.tokens.size();
    }
    project_tokens(worker, pass.rows);
    for (size_t layer = 0; layer < shape_.layers; ++layer) run_layer(worker, pass, layer);
    predict(worker, runs);
  });
  for (const Run& run : runs) run.cache->advance(run.tokens.size());
}

void Decoder::ask(Cache& cache, const Questions& questions) {
  const Run run{&cache, {}, 0};
  const Pass pass{{&run, 1}, &questions, nullptr, questions.tokens(), false};
  team_.run([&](Worker& worker) {
    for (size_t i = 0, row = 0; i < questions.size(); row += questions[i++].size()) {
      embed(worker, questions[i], cache.position(), row);
    }
    project_tokens(worker, pass.rows);
    for (size_t layer = 0; layer < shape_.layers; ++layer) run_layer(worker, pass, layer);
  });
}

void Decoder::run_layer(Worker& worker, const Pass& pass, size_t index) const {
  const LayerWeights& weights = weights_.layers[index];

  normalize(worker, pass.rows, weights.attention_norm);
  mix(worker, pass, index);
  if (index + 1 == shape_.layers && !pass.predicts) return;  // Only logits would need the rest.
  add(worker, pass.rows, mixed_, weights.attention_output, weights.attention_output_norm);

  normalize(worker, pass.rows, weights.feed_forward_norm);
  feed_forward(worker, pass.rows, weights);
  add(worker, pass.rows, hidden_, weights.down, weights.down_norm);
}

// normed = norm(residual)
void Decoder::normalize(Worker& worker, size_t rows, const Norm& norm) const {
  worker.share(rows, [&](size_t row) { normalize_row(worker, row, norm, row); });
}

// mixed = mixer(normed)
void Decoder::mix(Worker& worker, const Pass& pass, size_t index) const {
  const LayerShape layer = shape_.layer(index);
  switch (layer.mixer) {
    case Mixer::attention:
      return self_attention(worker, pass, index, layer);
  }
}

void Decoder::self_attention(Worker& worker, const Pass& pass, size_t index,
                             const LayerShape& layer) const {
  const LayerWeights& weights = weights_.layers[index];
  const Projections& chunk = projections_;
  const LayerInput input{index, pass.rows, residual_, chunk};

  products_.multiply(
      worker, normed_, pass.rows,
      {{weights.query, chunk.queries}, {weights.key, chunk.keys}, {weights.value, chunk.values}});
  if (const HeadChannels heads(layer, shape_.norm_epsilon, positions_);
      heads.need_preparing(weights)) {
    worker.share(pass.rows, [&](size_t row) {
      heads.prepare(kernels_, weights, chunk.queries[row], chunk.keys[row]);
    });
  }
  if (pass.probe != nullptr) pass.probe->look(worker, input);

  attend(worker, pass, layer);  // RoPE, the cache, softmax and the weighted sum: Attention::run.
  if (pass.probe != nullptr) pass.probe->look_after(worker, input);

  worker.share(pass.rows, [&](size_t row) {
    mixed_.store(kernels_, row, 0, {chunk.attention_output[row], layer.heads * layer.head_size});
  });
}

void Decoder::attend(Worker& worker, const Pass& pass, const LayerShape& layer) const {
  if (pass.questions != nullptr) {
    return attention_.ask(worker, *pass.runs[0].cache, layer, projections_, *pass.questions);
  }
  size_t row = 0;
  for (const Run& run : pass.runs) {
    attention_.attend(worker, *run.cache, layer, projections_, row, run.tokens.size());
    row += run.tokens.size();
  }
}

// hidden = activate(normed x gate) * (normed x up)
void Decoder::feed_forward(Worker& worker, size_t rows, const LayerWeights& weights) const {
  products_.multiply_and_activate(worker, normed_, rows, weights.gate, weights.up, activate_,
                                  hidden_);
}

// residual += norm(input x matrix)
void Decoder::add(Worker& worker, size_t rows, const ProductInput& input, const Matrix& matrix,
                  const Norm& norm) const {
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

void Decoder::embed(Worker& worker, std::span<const Token> tokens, uint64_t position,
                    size_t row) const {
  worker.share(tokens.size(), [&](size_t i) {
    const RowScratch& scratch = scratch_[worker.index()];
    const std::span<float> residual(residual_[row + i], shape_.width);
    if (weights_.positions.empty()) {
      std::ranges::fill(residual, 0.0F);
    } else {
      weights_.positions.read_row(to_size(position + i), scratch.bytes, residual);
    }
    const std::span<float> token = scratch.values.first(weights_.embedding.columns());
    weights_.embedding.read_row(tokens[i], scratch.bytes, token);
    if (weights_.project_in.empty()) {
      kernels_.add_scaled(token.data(), embedding_scale_, token.size(), residual.data());
    } else {
      projected_.store(kernels_, row + i, 0, token);
    }
    attention_.rope().set(row + i, static_cast<int64_t>(position + i));
  });
}

void Decoder::project_tokens(Worker& worker, size_t rows) const {
  if (!weights_.project_in.empty()) add(worker, rows, projected_, weights_.project_in, {});
}

void Decoder::predict(Worker& worker, std::span<const Run> runs) const {
  size_t end = 0;
  size_t wanted = 0;
  for (const Run& run : runs) {
    end += run.tokens.size();
    worker.share(run.logit_rows, [&](size_t i) {
      normalize_row(worker, end - run.logit_rows + i, weights_.output_norm, wanted + i);
    });
    wanted += run.logit_rows;
  }
  if (wanted == 0) return;
  if (weights_.project_out.empty()) {
    return products_.multiply(worker, normed_, wanted, {{weights_.output, logits_}});
  }
  products_.multiply(worker, normed_, wanted, {{weights_.project_out, branch_}});
  worker.share(wanted, [&](size_t row) {
    projected_.store(kernels_, row, 0, {branch_[row], weights_.output.columns()});
  });
  products_.multiply(worker, projected_, wanted, {{weights_.output, logits_}});
}

void Decoder::normalize_row(Worker& worker, size_t row, const Norm& norm, size_t to_row) const {
  const std::span<float> normed = scratch_[worker.index()].values.first(shape_.width);
  norm.apply(kernels_, residual_[row], shape_.norm_epsilon, normed);
  if (shape_.norms_after) std::ranges::copy(normed, residual_[row]);
  normed_.store(kernels_, to_row, 0, normed);
}

}  // namespace shears
