#include "runtime/model/outlier_keys.h"

#include <cmath>

namespace shears {
namespace {

// Above this product of a query's and a key's root mean squares, 8 bits move a score by over 0.1.
constexpr float kMaxProduct = 16;

// The greatest root mean square of any head's part of `vector`.
float longest_head(GgufFloats vector, size_t head_size) {
  float max = 0;
  for (size_t first = 0; first < vector.size(); first += head_size) {
    float squares = 0;
    for (size_t i = first; i < first + head_size; ++i) squares += vector[i] * vector[i];
    max = std::max(max, squares);
  }
  return std::sqrt(max / static_cast<float>(head_size));
}

}  // namespace

LayerSet find_outlier_keys(const Model& model) {
  LayerSet layers;
  for (size_t layer = 0; layer < model.shape().layers; ++layer) {
    const auto length = [&](Role matrix, Role norm) {
      const GgufFloats gains = model.vector(norm, layer);
      const GgufFloats vector = gains.size() > 0 ? gains : model.bias(matrix, layer);
      return std::max(1.0F, longest_head(vector, model.shape().head_size));
    };
    layers[layer] =
        length(Role::query, Role::query_norm) * length(Role::key, Role::key_norm) > kMaxProduct;
  }
  return layers;
}

}  // namespace shears
