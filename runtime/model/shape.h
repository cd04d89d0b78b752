// The description of a model and of each of its layers, and the names and shapes of the tensors
// that follow from it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "models/architecture.h"
#include "runtime/base/limits.h"
#include "runtime/base/status.h"

namespace shears {

// How a layer mixes a token with those before it.
enum class Mixer : uint8_t { attention };

// Which of a model's rotary embeddings a layer uses.
enum class RopeKind : uint8_t { none, global, local };

struct Rope {
  double base = 10000;
  double scale = 1;  // It divides every angle.
  // Each of these divides the angle of one pair of channels.
  std::optional<std::array<float, limits::kHeadSize / 2>> divisors{};

  bool operator==(const Rope&) const = default;
};

// All that the forward pass and the cache know about one layer. They take no two layers to be
// alike.
struct LayerShape {
  Mixer mixer;
  size_t heads;
  size_t kv_heads;
  size_t head_size;
  size_t feed_forward;
  RopeKind rope;
  std::optional<size_t> window;  // How many tokens a query sees, its own included.
  float score_scale;             // What the dot product of a query and a key is multiplied by.
  size_t first_kv_head;          // Where its keys and values are, among the KV heads of the model.
  bool outlier_keys;             // Whether its keys need all the bits of a float.

  // The query heads that share a KV head.
  size_t group() const { return heads / kv_heads; }
};

// What a model's file says about one layer in particular.
struct LayerTraits {
  Mixer mixer = Mixer::attention;
  bool windowed = false;
  bool rotated = true;
  bool outlier_keys = false;

  bool operator==(const LayerTraits&) const = default;
};

// Whether `layer` is one of period - 1, 2 * period - 1 and so on. None is, if the period is 0.
constexpr bool is_every_nth(size_t layer, size_t period) {
  return period > 0 && (layer + 1) % period == 0;
}

// A model as its file states it. layer() turns that into the description of a layer.
// Every size up to the trained context is at least 1, and all are within runtime/base/limits.h.
struct Shape {
  size_t layers = 0;
  size_t width = 0;  // A multiple of 32.

  // No layer has larger sizes than these, so scratch is laid out for them.
  size_t feed_forward = 0;  // A multiple of 32.
  size_t heads = 0;         // A multiple of kv_heads; heads * head_size is a multiple of 32.
  size_t kv_heads = 0;
  size_t head_size = 0;  // A multiple of 16.

  size_t vocabulary = 0;
  size_t trained_context = 0;  // At least 32.
  float norm_epsilon = 0;

  std::optional<Rope> rope{};               // There is none if positions are learned.
  std::optional<size_t> window{};           // There is one if any layer is windowed.
  std::optional<double> local_rope_base{};  // If given, windowed layers use it, with no scaling.

  std::optional<size_t> projected_width{};  // That of a token's embedding: a multiple of 32.
  bool norms_after = false;  // Whether each norm follows its branch, and replaces the residual.

  std::array<LayerTraits, limits::kLayers> traits{};

  bool operator==(const Shape&) const = default;

  LayerShape layer(size_t index) const;
  // KV heads are numbered through all layers.
  size_t all_kv_heads() const { return layers * kv_heads; }
  size_t layer_of(size_t kv_head) const { return kv_head / kv_heads; }
  size_t windowed_layers() const {
    return std::ranges::count(traits, true, &LayerTraits::windowed);
  }

  size_t group() const { return heads / kv_heads; }
  size_t size_of(Extent extent, size_t layer_index = 0) const;
  bool has_learned_positions() const { return !rope; }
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
