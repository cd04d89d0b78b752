// Gemma 4's per-layer embeddings: each layer looks at the token again, through a gate.
//
// Their table is larger than all other weights together, and a token needs one row of it. So it
// stays in the file, and a row's pages are given back as soon as it has been read.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/system/pages.h"
#include "runtime/base/system/team.h"
#include "runtime/decode/options.h"
#include "runtime/decode/products.h"
#include "runtime/decode/rows.h"
#include "runtime/decode/weights.h"
#include "runtime/text/token.h"

namespace shears {

class LayerEmbedding {
 public:
  // The most of the table that is ever resident. A row may lie in two huge pages.
  static constexpr size_t kResidentBytes = 2 * kHugePageBytes;

  LayerEmbedding(Arena& arena, const Model& model, const EngineOptions& options, Readers readers);

  // Call it before a pass, on the caller's thread.
  void look_up(std::span<const Token> tokens, size_t first_row) const;
  // `embedding` is the token's usual one, before any scale.
  void set_token(size_t row, std::span<const float> embedding) const;
  void move_row(size_t from, size_t to) const;

  // Gives gelu(stream x gate) * (norm(token x projection) + the token's row), as the model scales
  // those.
  const ProductInput& gate(Worker& worker, const Products& products, const ProductInput& stream,
                           size_t rows, size_t layer, const LayerEmbeddingWeights& weights) const;

 private:
  const Kernels& kernels_;
  Tensor table_;
  MappedPages file_;
  size_t size_;  // Of one layer's part of a row.
  size_t width_;
  float epsilon_;
  Rows table_rows_;
  Rows tokens_;
  ProductInput token_input_;
  Rows projected_;
  Rows gates_;
  ProductInput gated_;
};

}  // namespace shears
