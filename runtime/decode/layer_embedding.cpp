#include "runtime/decode/layer_embedding.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace shears {

LayerEmbedding::LayerEmbedding(Arena& arena, const Model& model, const EngineOptions& options,
                               Readers readers)
    : kernels_(*options.kernels),
      table_(model.tensor(Role::layer_embedding)),
      file_(model.file().pages()),
      size_(model.shape().layer_embedding),
      width_(model.shape().width),
      epsilon_(model.shape().norm_epsilon),
      table_rows_(arena.charge_to(Category::activations), options.rows(), table_.columns),
      tokens_(arena, options.rows(), width_),
      token_input_(arena, options.rows(), width_, readers),
      projected_(arena, options.rows(), size_),
      gates_(arena, options.rows(), size_),
      gated_(arena, options.rows(), size_, readers) {}

void LayerEmbedding::look_up(std::span<const Token> tokens, size_t first_row) const {
  const size_t bytes = row_bytes(table_.type, table_.columns);
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::span<const std::byte> row = table_.bytes.subspan(tokens[i] * bytes, bytes);
    decode_row(table_.type, row.data(), table_.columns, table_rows_[first_row + i]);
    file_.release(row);
  }
}

void LayerEmbedding::set_token(size_t row, std::span<const float> embedding) const {
  std::ranges::copy(embedding, tokens_[row]);
  token_input_.store(kernels_, row, 0, embedding);
}

void LayerEmbedding::move_row(size_t from, size_t to) const {
  std::copy_n(table_rows_[from], table_.columns, table_rows_[to]);
  set_token(to, {tokens_[from], width_});
}

const ProductInput& LayerEmbedding::gate(Worker& worker, const Products& products,
                                         const ProductInput& stream, size_t rows, size_t layer,
                                         const LayerEmbeddingWeights& weights) const {
  products.multiply(worker, token_input_, rows, {{weights.projection, projected_}});
  products.multiply(worker, stream, rows, {{weights.gate, gates_}});
  worker.share(rows, [&](size_t row) {
    const std::span<float> input(projected_[row], size_);
    weights.projection_norm.apply(kernels_, input.data(), epsilon_, input);
    kernels_.add_scaled(table_rows_[row] + layer * size_, std::sqrt(static_cast<float>(size_)),
                        size_, input.data());
    for (float& value : input) value /= std::numbers::sqrt2_v<float>;
    kernels_.gelu(gates_[row], input.data(), size_);
    gated_.store(kernels_, row, 0, {gates_[row], size_});
  });
  return gated_;
}

}  // namespace shears
