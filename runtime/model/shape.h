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

// Which of a model's rotary embeddings a layer uses.
enum class RopeKind : uint8_t { none, global, local };

// Each of these divides the angle of one pair of channels. One of kNoTurn or more makes it zero.
inline constexpr float kNoTurn = 1e30F;
using RopeDivisors = std::array<float, limits::kHeadSize / 2>;

// YaRN scales only the slow pairs of channels. A pair is told by how often it turns within the
// original context, and those between these two numbers are scaled in part.
struct Yarn {
  float fast_turns = 32;
  float slow_turns = 1;

  bool operator==(const Yarn&) const = default;
};

// What YaRN multiplies rotated channels by, if `weight` is 1.
double yarn_magnitude(double scale, double weight = 1);

// LongRoPE has other divisors for texts beyond its original context. Every key would have to be
// computed again when a text crosses that, so these are only carried from a checkpoint to its
// file, and the original context is taken for the trained one.
struct LongRope {
  size_t context = 0;
  RopeDivisors divisors{};

  bool operator==(const LongRope&) const = default;
};

struct Rope {
  double base = 10000;
  double scale = 1;  // It divides every angle, unless there is YaRN.
  std::optional<RopeDivisors> divisors{};
  std::optional<size_t> channels{};  // If given, only so many of a head's first are rotated.
  float magnitude = 1;  // It multiplies the rotated channels of queries and keys, as YaRN does too.
  std::optional<Yarn> yarn{};
  std::optional<LongRope> long_rope{};  // With it there are divisors.
  float query_slope = 0;                // See Shape::query_scale().
  size_t original_context = 0;          // Only for YaRN and the slope.

  bool operator==(const Rope&) const = default;
};

// Granite's.
struct Multipliers {
  float embedding = 1;
  std::optional<float> score{};  // In place of one over the square root of the head size.
  float branch = 1;              // Of what a layer adds to the residual stream.
  float logit_divisor = 1;

  bool operator==(const Multipliers&) const = default;
};

// The heads of a layer of gated DeltaNet. Value head i has the query and key of i % key_heads.
struct DeltaNet {
  size_t key_heads = 0;
  size_t value_heads = 0;    // A multiple of key_heads.
  size_t head_size = 0;      // A multiple of 32.
  bool fuses_gate = false;   // Whether its file has Role::delta_input_gate,
  bool fuses_decay = false;  // and Role::delta_strength_decay.

  size_t keys() const { return key_heads * head_size; }
  size_t values() const { return value_heads * head_size; }
  size_t inputs() const { return 2 * keys() + values(); }
  bool operator==(const DeltaNet&) const = default;
};

// All that the forward pass and the cache know about one layer. They take no two layers to be
// alike.
struct LayerShape {  // NOLINT(clang-analyzer-optin.performance.Padding): it is never stored
  Mixer mixer;
  size_t heads;
  size_t kv_heads;
  size_t head_size;
  size_t feed_forward;
  RopeKind rope;
  size_t rope_pairs;             // The first pairs of channels. RoPE leaves any others as they are.
  float rope_gain;               // What those pairs' part of a score is multiplied by.
  std::optional<size_t> window;  // How many tokens a query sees, its own included.
  float score_scale;             // What the dot product of a query and a key is multiplied by.
  size_t kv_layer;               // Whose keys and values it reads.
  bool has_cache;                // Whether it is an attention layer, and those are its own.
  size_t first_kv_head;          // Where they are, among the KV heads of the model.
  bool outlier_keys;             // Whether its keys need all the bits of a float.
  size_t recurrent_index;        // How many recurrent layers precede it.

  // The query heads that share a KV head.
  size_t group() const { return heads / kv_heads; }
  size_t own_kv_heads() const { return has_cache ? kv_heads : 0; }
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
  Multipliers multipliers{};
  std::optional<float> logit_cap{};

  size_t taps = 0;  // Of the convolution in each recurrent layer. Zero if there is no such layer.
  DeltaNet delta_net{};
  size_t passed_layers = 0;  // They follow in the file, and predict tokens after the next.

  // Each of so many last layers reads the keys and values of the last other one that is windowed as
  // it is.
  size_t shared_layers = 0;
  std::optional<size_t> unshared_feed_forward{};  // If the others have a smaller one.
  std::optional<size_t> window_head_size{};       // If that of windowed layers is smaller.
  size_t layer_embedding = 0;  // The width of a token's embedding for one layer: a multiple of 32.

  std::array<LayerTraits, limits::kLayers> traits{};

  bool operator==(const Shape&) const = default;

  LayerShape layer(size_t index) const;
  size_t unshared_layers() const { return layers - shared_layers; }
  size_t recurrent_layers() const { return recurrent_layers_before(layers); }
  size_t recurrent_layers_before(size_t index) const;
  // Those that have keys and values of their own. There is at least one.
  size_t cached_layers() const { return unshared_layers() - recurrent_layers(); }
  // KV heads are numbered through those layers.
  size_t all_kv_heads() const { return cached_layers() * kv_heads; }
  size_t layer_of(size_t kv_head) const;
  size_t windowed_layers() const {
    return std::ranges::count(traits, true, &LayerTraits::windowed);
  }

  // The angle by which RoPE rotates a pair of channels for each position.
  double rope_frequency(RopeKind kind, size_t pair) const;
  size_t rope_pairs(RopeKind kind = RopeKind::global) const {
    return (rope ? rope->channels.value_or(head_size_for(kind)) : head_size) / 2;
  }
  size_t head_size_for(RopeKind kind) const {
    return kind == RopeKind::local ? window_head_size.value_or(head_size) : head_size;
  }
  // What the queries at a position are multiplied by. It rises with each original context that has
  // passed, and stays as it is once the trained context has.
  float query_scale(uint64_t position) const;
  bool scales_queries() const { return rope && rope->query_slope != 0; }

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

Status check_layer_count(size_t layers);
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
bool has_tensor(const Architecture& architecture, const Shape& shape, Role role, size_t layer);

// Calls `visit(place)` for each tensor of the model's file, with those of a layer together.
template <class Visit>
void for_each_tensor(const Architecture& architecture, const Shape& shape, bool tied, Visit visit) {
  for (size_t group = 0; group <= shape.layers; ++group) {
    for (const TensorSpec& spec : kTensorSpecs) {
      if (spec.per_layer() != (group > 0) || (tied && spec.role == Role::output)) continue;
      const size_t layer = spec.per_layer() ? group - 1 : 0;
      if (!has_tensor(architecture, shape, spec.role, layer)) continue;
      visit(TensorPlace{spec.role, layer});
      if (architecture.find(spec.role)->has_bias) visit(TensorPlace{spec.role, layer, true});
    }
  }
}

// What GGUF calls a tensor or an architecture's key, in fixed storage.
class GgufName {
 public:
  // "blk.3.attn_k.weight", or what the family calls it.
  explicit GgufName(const TensorPlace& place, const Architecture* family = nullptr);
  GgufName(const Architecture& architecture, const char* key);  // "llama.block_count"

  const char* c_str() const { return text_.data(); }
  operator std::string_view() const { return text_.data(); }

 private:
  std::array<char, 64> text_{};
};

}  // namespace shears
