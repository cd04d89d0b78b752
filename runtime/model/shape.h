// The sizes of a model, and the names and shapes of tensors that follow from them.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "models/architecture.h"
#include "runtime/base/limits.h"
#include "runtime/base/status.h"

namespace shears {

using LayerSet = std::bitset<limits::kLayers>;

// Layers period - 1, 2 * period - 1 and so on, below `layers`. None if the period is 0.
LayerSet every_nth_layer(size_t period, size_t layers);

// Every size up to the trained context is at least 1, and all are within runtime/base/limits.h.
struct Shape {
  size_t layers = 0;
  size_t width = 0;         // A multiple of 32.
  size_t feed_forward = 0;  // A multiple of 32.
  size_t heads = 0;         // A multiple of kv_heads; heads * head_size is a multiple of 32.
  size_t kv_heads = 0;
  size_t head_size = 0;  // A multiple of 16.
  size_t vocabulary = 0;
  size_t trained_context = 0;  // At least 32.
  float norm_epsilon = 0;

  double rope_base = 0;                                      // Zero if positions are learned.
  double rope_scale = 1;                                     // It divides every angle,
  std::array<float, limits::kHeadSize / 2> rope_divisors{};  // and each of these one, unless zero.
  LayerSet unrotated{};

  size_t window = 0;  // How many tokens a query of these layers sees, its own included. Or zero.
  LayerSet windowed{};
  double window_rope_base = 0;  // Unless it is zero, they use this base, and no scaling.

  size_t projected_width = 0;  // That of a token's embedding, if it differs: a multiple of 32.
  bool norms_after = false;    // Whether each norm follows its branch, and replaces the stream.
  LayerSet outlier_keys{};     // Those whose keys need all the bits of a float.

  bool operator==(const Shape&) const = default;

  // The query heads that share a KV head.
  size_t group() const { return heads / kv_heads; }
  size_t size_of(Extent extent) const;
  size_t window_of(size_t layer) const { return windowed[layer] ? window : 0; }
  bool has_learned_positions() const { return rope_base == 0; }
  // The most tokens that a conversation can have.
  uint64_t max_positions() const { return has_learned_positions() ? trained_context : UINT64_MAX; }
  // For a file that states no head size. It is safe before the sizes are checked.
  size_t default_head_size() const { return heads == 0 ? 0 : width / heads; }
};

// A size from a file. One that is beyond size_t stays beyond every limit.
inline size_t to_size(uint64_t size) {
  return static_cast<size_t>(std::min<uint64_t>(size, SIZE_MAX));
}

// Fails unless `shape` is all that the comments above promise, and suits the family.
Status check_shape(const Shape& shape, const Architecture& architecture);

// One tensor of a file.
struct TensorPlace {
  Role role;
  size_t layer = 0;
  bool is_bias = false;

  TensorSpec spec() const { return is_bias ? spec_of(role).bias() : spec_of(role); }
};

// Whether the model's file has a tensor for `role`. That of the output it may leave out.
bool has_tensor(const Architecture& architecture, const Shape& shape, Role role);

// Calls `visit(place)` for each tensor of the model's file, with those of a layer together.
template <class Visit>
void for_each_tensor(const Architecture& architecture, const Shape& shape, bool tied, Visit visit) {
  for (size_t group = 0; group <= shape.layers; ++group) {
    for (const TensorSpec& spec : kTensorSpecs) {
      if (spec.per_layer != (group > 0) || (tied && spec.role == Role::output)) continue;
      if (!has_tensor(architecture, shape, spec.role)) continue;
      const size_t layer = spec.per_layer ? group - 1 : 0;
      visit(TensorPlace{spec.role, layer});
      if (architecture.find(spec.role)->has_bias) visit(TensorPlace{spec.role, layer, true});
    }
  }
}

// What GGUF calls a tensor or an architecture's key, in fixed storage.
class GgufName {
 public:
  explicit GgufName(const TensorPlace& place);                  // "blk.3.attn_k.weight"
  GgufName(const Architecture& architecture, const char* key);  // "llama.block_count"

  const char* c_str() const { return text_.data(); }
  operator std::string_view() const { return text_.data(); }

 private:
  std::array<char, 64> text_{};
};

}  // namespace shears
