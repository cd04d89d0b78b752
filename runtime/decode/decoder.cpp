#include "runtime/decode/decoder.h"

#include <algorithm>

namespace shears {

Decoder::Decoder(Arena& arena, const Model& model, const Budget& budget,
                 const EngineOptions& options)
    : Decoder(arena, model, budget, options, summarize_matrices(model)) {}

Decoder::Decoder(Arena& arena, const Model& model, const Budget& budget,
                 const EngineOptions& options, const MatrixSummary& matrices)
    : kernels_(*options.kernels),
      shape_(model.shape()),
      owns_weights_(options.weights == nullptr),
      weights_(owns_weights_ ? Weights(arena.charge_to(Category::weights), model, options.repack)
                             : *options.weights),
      stream_(arena.charge_to(Category::activations), options.rows(), shape_.width),
      normed_(arena, options.rows(), shape_.width, matrices.readers),
      projections_(arena, shape_, options.rows()),
      attended_(arena, options.rows(), shape_.heads * shape_.head_size, matrices.readers),
      hidden_(arena, options.rows(), shape_.feed_forward, matrices.readers),
      logits_(arena, options.logit_rows(), shape_.vocabulary),
      team_(arena.charge_to(Category::scratch), options.threads),
      products_(arena, matrices, options),
      attention_(arena, shape_, budget, options) {
  scratch_ = arena.take_each<RowScratch>(options.threads, [&](size_t) {
    return RowScratch{.bytes = arena.take<std::byte>(matrices.most_row_bytes),
                      .values = arena.take<float>(shape_.width)};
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
    for (size_t layer = 0; layer < shape_.layers; ++layer) {
      run_layer(worker, rows, layer, predicts, [&] {
        const LayerInput input{layer, rows, stream_, projections_};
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
    for (size_t layer = 0; layer < shape_.layers; ++layer) {
      run_layer(worker, rows, layer, /*predicts=*/false,
                [&] { attention_.ask(worker, cache, layer, projections_, questions); });
    }
  });
}

void Decoder::embed(Worker& worker, std::span<const Token> tokens, uint64_t position,
                    size_t row) const {
  worker.share(tokens.size(), [&](size_t i) {
    weights_.embedding.read_row(tokens[i], scratch_[worker.index()].bytes, stream_[row + i]);
    attention_.set_position(row + i, position + i);
  });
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
  attend();
  if (index + 1 == shape_.layers && !predicts) return;  // Only logits would need the rest.

  worker.share(rows, [&](size_t row) {
    attended_.store(kernels_, row, 0, {projections_.queries[row], shape_.heads * shape_.head_size});
  });
  products_.multiply(worker, attended_, rows,
                     {{.matrix = layer.attention_output, .output = stream_, .accumulate = true}});

  worker.share(rows, [&](size_t row) { normalize(worker, row, layer.feed_forward_norm, row); });
  products_.swiglu(worker, normed_, rows, layer.gate, layer.up, hidden_);
  products_.multiply(worker, hidden_, rows,
                     {{.matrix = layer.down, .output = stream_, .accumulate = true}});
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
  if (wanted > 0) products_.multiply(worker, normed_, wanted, {{weights_.output, logits_}});
}

void Decoder::normalize(Worker& worker, size_t row, std::span<const float> gains,
                        size_t to_row) const {
  const std::span<float> normed = scratch_[worker.index()].values;
  kernels_.rms_norm(stream_[row], gains.data(), shape_.width, shape_.norm_epsilon, normed.data());
  normed_.store(kernels_, to_row, 0, normed);
}

}  // namespace shears
