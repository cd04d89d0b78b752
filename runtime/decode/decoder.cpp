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

float embedding_multiplier(const Model& model) {
  const Shape& shape = model.shape();
  return model.architecture().scales_embedding ? std::sqrt(static_cast<float>(shape.width))
                                               : shape.multipliers.embedding;
}

size_t branch_columns(const Model& model) {
  const bool normed = model.architecture().find(Role::down_norm) != nullptr;
  return std::max(normed ? model.shape().width : 0, model.shape().projected_width.value_or(0));
}

size_t mixed_columns(const Shape& shape) {
  const size_t recurrent = shape.delta_net.value_heads > 0 ? shape.delta_net.values() : shape.width;
  return std::max(shape.heads * shape.head_size, shape.taps > 0 ? recurrent : 0);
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
      embedding_scale_(embedding_multiplier(model) / shape_.multipliers.branch),
      residual_epsilon_(shape_.norm_epsilon / shape_.multipliers.branch /
                        shape_.multipliers.branch),
      positions_(model.architecture().positions),
      normalizes_values_(model.architecture().normalizes_values),
      owns_weights_(options.weights == nullptr),
      weights_(owns_weights_ ? Weights(arena.charge_to(Category::weights), model, options.repack)
                             : *options.weights),
      residual_(arena.charge_to(Category::activations), options.rows(), shape_.width),
      normed_(arena, options.rows(), shape_.width, matrices.readers),
      branch_(arena, branch_columns(model) > 0 ? options.rows() : 0, branch_columns(model)),
      projected_(arena, shape_.projected_width ? options.rows() : 0,
                 shape_.projected_width.value_or(0), matrices.readers),
      projections_(arena, shape_, options.rows()),
      gated_queries_(arena, model.architecture().find(Role::gated_query) ? options.rows() : 0,
                     2 * shape_.heads * shape_.head_size),
      query_scales_(arena.take<float>(shape_.scales_queries() ? options.rows() : 0)),
      mixed_(arena, options.rows(), mixed_columns(shape_), matrices.readers),
      hidden_(arena, options.rows(), shape_.feed_forward, matrices.readers),
      team_(arena.charge_to(Category::scratch), options.threads),
      products_(arena, matrices, options),
      attention_(arena, shape_, budget, options, OutputLayer::scratch_bytes(shape_, options)),
      output_(arena.charge_to(Category::activations), shape_, weights_.output, matrices.readers,
              options, team_, products_, attention_.scratch()),
      speculation_(arena.charge_to(Category::scratch), shape_, budget, options) {
  recurrence_ = arena.take_each<Recurrence>(
      shape_.taps > 0 ? 1 : 0, [&](size_t) { return Recurrence(arena, shape_, options); });
  layer_embedding_ = arena.take_each<LayerEmbedding>(
      shape_.layer_embedding > 0 ? 1 : 0,
      [&](size_t) { return LayerEmbedding(arena, model, options, matrices.readers); });
  scratch_ = arena.charge_to(Category::scratch).take_each<RowScratch>(options.threads, [&](size_t) {
    return RowScratch{
        .bytes = arena.take<std::byte>(matrices.max_row_bytes),
        .values = arena.take<float>(std::max(shape_.width, shape_.size_of(Extent::token_width)))};
  });
}

Status Decoder::build(const Model& model) {
  SHEARS_TRY(team_.start());
  if (owns_weights_) weights_.load(model, team_);
  attention_.build(weights_.layers);
  if (!recurrence_.empty()) recurrence_[0].build();
  return {};
}

void Decoder::forward(std::span<const Run> runs, Probe* probe) {
  Pass pass{runs, nullptr, probe, 0, false};
  size_t logit_rows = 0;
  for (const Run& run : runs) {
    SHEARS_ASSERT(run.tokens.size() <= std::min(run.cache->room(), run.cache->tokens_in_round()));
    SHEARS_ASSERT(run.logit_rows <= run.tokens.size());
    if (!layer_embedding_.empty()) layer_embedding_[0].look_up(run.tokens, pass.rows);
    pass.rows += run.tokens.size();
    attention_.prepare(*run.cache, &run - runs.data());
    if (run.has_draft) speculation_.begin(*run.cache);
    logit_rows += run.logit_rows;
  }
  pass.predicts = logit_rows > 0;
  output_.drop_logits();
  if (pass.predicts) output_.begin(logit_rows);
  team_.run([&](Worker& worker) {
    size_t row = 0;
    for (const Run& run : runs) {
      embed(worker, run.tokens, run.cache->position(), row);
      row += run.tokens.size();
    }
    project_tokens(worker, pass.rows);
    for (size_t layer = 0; layer < shape_.unshared_layers(); ++layer)
      run_layer(worker, pass, layer);
    if (!pass.predicts) return;
    if (shape_.shared_layers > 0) {
      const Pass rest{runs, nullptr, nullptr, keep_predicting_rows(worker, runs), true};
      for (size_t layer = shape_.unshared_layers(); layer < shape_.layers; ++layer) {
        run_layer(worker, rest, layer);
      }
    }
    predict(worker, runs);
  });
  for (const Run& run : runs) {
    run.cache->advance(run.has_draft ? 1 : run.tokens.size());
    if (run.has_draft) speculation_.withdraw(*run.cache, run.tokens.size() - 1);
  }
}

void Decoder::ask(Cache& cache, const Questions& questions) {
  const Run run{&cache, {}, 0};
  const Pass pass{{&run, 1}, &questions, nullptr, questions.tokens(), false};
  cache.renew_votes(questions.tokens_until_due(cache.position()));
  attention_.prepare(cache, 0);
  output_.drop_logits();
  for (size_t i = 0, row = 0; !layer_embedding_.empty() && i < questions.size();
       row += questions[i++].size()) {
    layer_embedding_[0].look_up(questions[i], row);
  }
  team_.run([&](Worker& worker) {
    for (size_t i = 0, row = 0; i < questions.size(); row += questions[i++].size()) {
      embed(worker, questions[i], cache.position(), row);
    }
    project_tokens(worker, pass.rows);
    for (size_t layer = 0; layer < shape_.unshared_layers(); ++layer)
      run_layer(worker, pass, layer);
  });
}

// Layers that share keys and values keep nothing, so only logits need them. This moves the rows
// that need logits to the front, and counts them.
size_t Decoder::keep_predicting_rows(Worker& worker, std::span<const Run> runs) const {
  size_t end = 0;
  size_t kept = 0;
  for (const Run& run : runs) {
    end += run.tokens.size();
    const size_t first = end - run.logit_rows;
    const uint64_t position = run.cache->position() + run.tokens.size() - run.logit_rows;
    // Rows may move onto each other, so one thread takes them in order.
    worker.share(first > kept ? 1 : 0, [&](size_t) {
      for (size_t i = 0; i < run.logit_rows; ++i) {
        std::copy_n(residual_[first + i], shape_.width, residual_[kept + i]);
        layer_embedding_[0].move_row(first + i, kept + i);
        attention_.rope().set(kept + i, static_cast<int64_t>(position + i));
      }
    });
    kept += run.logit_rows;
  }
  return kept;
}

void Decoder::run_layer(Worker& worker, const Pass& pass, size_t index) const {
  const LayerWeights& weights = weights_.layers[index];

  normalize(worker, pass.rows, weights.attention_norm);
  mix(worker, pass, index);
  // Only logits would need the rest.
  if (index + 1 == shape_.unshared_layers() && !pass.predicts) return;
  add(worker, pass.rows, mixed_, weights.attention_output, weights.attention_output_norm);

  normalize(worker, pass.rows, weights.feed_forward_norm);
  feed_forward(worker, pass.rows, weights);
  add(worker, pass.rows, hidden_, weights.down, weights.down_norm);
  if (!layer_embedding_.empty()) add_layer_embedding(worker, pass.rows, index);
}

// normed = norm(residual)
void Decoder::normalize(Worker& worker, size_t rows, const Norm& norm) const {
  worker.share(
      rows, [&](size_t row) { normed_.store(kernels_, row, 0, normalize_row(worker, row, norm)); });
}

// mixed = mixer(normed)
void Decoder::mix(Worker& worker, const Pass& pass, size_t index) const {
  const LayerShape layer = shape_.layer(index);
  if (layer.mixer == Mixer::attention) return self_attention(worker, pass, index, layer);
  recur(worker, pass, layer);
}

void Decoder::recur(Worker& worker, const Pass& pass, const LayerShape& layer) const {
  const RecurrentWeights& weights = weights_.recurrent[layer.recurrent_index];
  recurrence_[0].project(worker, products_, normed_, pass.rows, weights);
  const bool asks = pass.questions != nullptr;
  for (size_t i = 0, row = 0; row < pass.rows; ++i) {
    const Run& run = pass.runs[asks ? 0 : i];
    const size_t tokens = asks ? (*pass.questions)[i].size() : run.tokens.size();
    recurrence_[0].mix(
        worker, {weights, run.cache->recurrent().of(shape_, layer), row, tokens, asks}, mixed_);
    row += tokens;
  }
}

void Decoder::self_attention(Worker& worker, const Pass& pass, size_t index,
                             const LayerShape& layer) const {
  const LayerWeights& weights = weights_.layers[index];
  const Projections& chunk = projections_;
  const LayerInput input{index, pass.rows, residual_, chunk};
  const bool gated = !gated_queries_.empty();

  products_.multiply(worker, normed_, pass.rows,
                     {{weights.query, gated ? gated_queries_ : chunk.queries},
                      {weights.key, chunk.keys},
                      {weights.value, chunk.values}});
  if (const HeadChannels heads(layer, shape_.norm_epsilon, positions_);
      heads.need_preparing(weights) || !query_scales_.empty()) {
    worker.share(pass.rows, [&](size_t row) {
      for (size_t at = 0; gated && at < layer.heads * layer.head_size; at += layer.head_size) {
        std::copy_n(gated_queries_[row] + 2 * at, layer.head_size, chunk.queries[row] + at);
      }
      const float scale = query_scales_.empty() ? 1 : query_scales_[row];
      heads.prepare(kernels_, weights, scale, chunk.queries[row], chunk.keys[row]);
      if (normalizes_values_) heads.normalize_values(kernels_, chunk.values[row]);
    });
  }
  if (pass.probe != nullptr) pass.probe->look(worker, input);

  attend(worker, pass, layer);  // RoPE, the cache, softmax and the weighted sum: Attention::run.
  if (pass.probe != nullptr) pass.probe->look_after(worker, input);

  worker.share(pass.rows, [&](size_t row) { store_attention(row, layer); });
}

void Decoder::attend(Worker& worker, const Pass& pass, const LayerShape& layer) const {
  if (pass.questions != nullptr) {
    return attention_.ask(worker, *pass.runs[0].cache, layer, projections_, *pass.questions);
  }
  size_t row = 0;
  for (const Run& run : pass.runs) {
    const size_t index = &run - pass.runs.data();
    if (layer.has_cache) {
      attention_.attend(worker, *run.cache, index, layer, projections_, row, run.tokens.size(),
                        run.has_draft ? &speculation_ : nullptr);
    } else {
      attention_.attend_shared(worker, *run.cache, index, layer, projections_, row, run.logit_rows,
                               run.cache->position() + run.tokens.size());
    }
    row += layer.has_cache ? run.tokens.size() : run.logit_rows;
  }
}

// mixed = attention * sigmoid(gate)
void Decoder::store_attention(size_t row, const LayerShape& layer) const {
  const std::span<float> output(projections_.attention_output[row], layer.heads * layer.head_size);
  for (size_t at = 0; !gated_queries_.empty() && at < output.size(); at += layer.head_size) {
    float* gate = gated_queries_[row] + 2 * at + layer.head_size;
    kernels_.sigmoid(gate, &output[at], layer.head_size);
    std::copy_n(gate, layer.head_size, &output[at]);
  }
  mixed_.store(kernels_, row, 0, output);
}

// residual = (residual + norm(gate(residual, token) x output)) * scale
void Decoder::add_layer_embedding(Worker& worker, size_t rows, size_t index) const {
  const LayerEmbeddingWeights& weights = weights_.layer_embeddings[index];
  normalize(worker, rows, {});
  add(worker, rows, layer_embedding_[0].gate(worker, products_, normed_, rows, index, weights),
      weights.output, weights.output_norm);
  worker.share(rows, [&, scale = weights.scale](size_t row) {
    for (float& value : std::span(residual_[row], shape_.width)) value *= scale;
  });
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
    if (!layer_embedding_.empty()) layer_embedding_[0].set_token(row + i, token);
    if (weights_.project_in.empty()) {
      kernels_.add_scaled(token.data(), embedding_scale_, token.size(), residual.data());
    } else {
      projected_.store(kernels_, row + i, 0, token);
    }
    attention_.rope().set(row + i, static_cast<int64_t>(position + i));
    if (!query_scales_.empty()) query_scales_[row + i] = shape_.query_scale(position + i);
  });
}

void Decoder::project_tokens(Worker& worker, size_t rows) const {
  if (!weights_.project_in.empty()) add(worker, rows, projected_, weights_.project_in, {});
}

void Decoder::predict(Worker& worker, std::span<const Run> runs) const {
  size_t end = 0;
  size_t wanted = 0;
  for (const Run& run : runs) {
    end += shape_.shared_layers > 0 ? run.logit_rows : run.tokens.size();
    worker.share(run.logit_rows, [&](size_t i) {
      const auto normed = normalize_row(worker, end - run.logit_rows + i, weights_.output_norm);
      if (weights_.project_out.empty()) return output_.store(wanted + i, normed);
      normed_.store(kernels_, wanted + i, 0, normed);
    });
    wanted += run.logit_rows;
  }
  if (weights_.project_out.empty()) return;
  products_.multiply(worker, normed_, wanted, {{weights_.project_out, branch_}});
  worker.share(wanted, [&](size_t row) {
    output_.store(row, {branch_[row], weights_.output.columns()});
  });
}

// The result lies in the worker's scratch.
std::span<const float> Decoder::normalize_row(Worker& worker, size_t row, const Norm& norm) const {
  const std::span<float> normed = scratch_[worker.index()].values.first(shape_.width);
  projections_.residual_powers[row] =
      norm.apply(kernels_, residual_[row], residual_epsilon_, normed);
  if (shape_.norms_after) std::ranges::copy(normed, residual_[row]);
  return normed;
}

}  // namespace shears
