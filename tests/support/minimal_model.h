// Models of a few kilobytes, for tests that load thousands.
#pragma once

#include <string>
#include <vector>

#include "tests/support/tiny_model.h"

namespace shears {

// It has the features of `options`, the least sizes, and a dozen tokens. Gemma's are
// those of SentencePiece.
inline TinyModel minimal_model(TinyOptions options) {
  using Texts = std::vector<std::string>;
  const bool has_scores = options.architecture == &kGemma3;
  const std::string space = has_scores ? "\u2581" : "\u0120";
  const Texts tokens = {
      "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<tool>", "<0x0A>", "t", "h", "e",
      space,           "he",           space + "t",  "[PAD]"};
  Shape& shape = options.shape;
  shape.layers = shape.window > 0 ? 2 : 1;
  shape.width = shape.feed_forward = 32;
  shape.kv_heads = shape.kv_heads * 2 / shape.heads;
  shape.heads = 2;
  shape.trained_context = 64;

  TinyModel model(options);
  for (TinyTensor& tensor : model.tensors) {
    if (tensor.rows == shape.vocabulary) tensor.rows = tokens.size();
    tensor.values.resize(tensor.rows * tensor.columns);
  }
  Metadata& metadata = model.metadata;
  metadata[GgufName(*options.architecture, "vocab_size").c_str()] =
      static_cast<uint32_t>(tokens.size());
  metadata["tokenizer.ggml.tokens"] = tokens;
  metadata["tokenizer.ggml.token_type"] = std::vector<int32_t>{3, 3, 3, 4, 6, 1, 1, 1, 1, 1, 1, 5};
  metadata["tokenizer.ggml.merges"] = Texts{"h e", space + " t"};
  if (has_scores) {
    metadata["tokenizer.ggml.model"] = std::string("llama");
    metadata["tokenizer.ggml.scores"] =
        std::vector<float>{0, 0, 0, 0, 0, -3, -4, -5, -6, -1, -2, 0};
  }
  return model;
}

}  // namespace shears
