#include "runtime/model/shape.h"

#include <cmath>
#include <cstdio>
#include <numbers>

#include "kernels/kernels.h"
#include "kernels/weight_types.h"
#include "runtime/base/assert.h"

namespace shears {
namespace {

constexpr size_t kHeadMultiple = 16;
constexpr size_t kMinContext = 32;

Status check_range(const char* what, size_t size, size_t min, size_t max) {
  if (size >= min && size <= max) return {};
  return fail(size == 0 ? Code::bad_file : Code::unsupported,
              "the model's %s is %zu; Shears runs %zu to %zu", what, size, min, max);
}

Status check_multiple(const char* what, size_t size, size_t multiple, size_t max) {
  SHEARS_TRY(check_range(what, size, multiple, max));
  if (size % multiple == 0) return {};
  return fail(Code::unsupported, "the model's %s is %zu; Shears needs a multiple of %zu", what,
              size, multiple);
}

Status check_positive(const char* what, double value) {
  if (std::isfinite(value) && value > 0) return {};
  return fail(Code::bad_file, "the model's %s is %g; expected a finite number above 0", what,
              value);
}

Status check_rope(const Rope& rope, const Shape& shape) {
  SHEARS_TRY(check_positive("RoPE base", rope.base));
  SHEARS_TRY(check_positive("RoPE scaling factor", rope.scale));
  if (shape.local_rope_base) {
    SHEARS_TRY(check_positive("RoPE base for sliding windows", *shape.local_rope_base));
  }
  SHEARS_TRY(check_multiple("number of rotated channels", rope.channels.value_or(shape.head_size),
                            2, shape.head_size));
  SHEARS_TRY(check_positive("RoPE attention factor", rope.magnitude));
  for (size_t i = 0; rope.divisors && i < shape.rope_pairs(); ++i) {
    SHEARS_TRY(check_positive(rope.long_rope
                                  ? "factor for a RoPE frequency (rope_factors_short.weight)"
                                  : "factor for a RoPE frequency (rope_freqs.weight)",
                              (*rope.divisors)[i]));
  }
  if (rope.long_rope) {
    SHEARS_TRY(check_range("long context", rope.long_rope->context, 1, limits::kTrainedContext));
  }
  if (rope.yarn) {
    SHEARS_TRY(check_positive("logarithm of the RoPE base, for YaRN,", std::log(rope.base)));
    SHEARS_TRY(check_positive("beta_fast of YaRN", rope.yarn->fast_turns));
    SHEARS_TRY(check_positive("beta_slow of YaRN", rope.yarn->slow_turns));
  }
  if (rope.query_slope != 0) SHEARS_TRY(check_positive("temperature scale", rope.query_slope));
  if (!rope.yarn && rope.query_slope == 0) return {};
  return check_range("original context", rope.original_context, 1, limits::kTrainedContext);
}

Status check_multipliers(const Multipliers& multipliers) {
  SHEARS_TRY(check_positive("embedding multiplier", multipliers.embedding));
  SHEARS_TRY(check_positive("attention multiplier", multipliers.score.value_or(1)));
  SHEARS_TRY(check_positive("residual multiplier", multipliers.branch));
  return check_positive("divisor of logits", multipliers.logit_divisor);
}

Status check_recurrent_layers(const Shape& shape, Mixer mixer) {
  const auto traits = std::span(shape.traits).first(shape.layers);
  if (std::ranges::count(traits, Mixer::attention, &LayerTraits::mixer) == 0) {
    return fail(Code::unsupported, "the model has no layer of attention; Shears needs one");
  }
  if (shape.taps == 0 && std::ranges::count(traits, mixer, &LayerTraits::mixer) == 0) return {};
  SHEARS_TRY(check_range("length of a convolution", shape.taps, 1, kTaps));
  if (mixer != Mixer::delta_net) return {};
  const DeltaNet& net = shape.delta_net;
  SHEARS_TRY(check_range("number of DeltaNet's key heads", net.key_heads, 1, limits::kHeads));
  SHEARS_TRY(check_multiple("number of DeltaNet's value heads", net.value_heads, net.key_heads,
                            limits::kHeads));
  return check_multiple("size of DeltaNet's heads", net.head_size, kBlockColumns,
                        limits::kHeadSize);
}

// The last of the first `layers` that is windowed, or is not. It is `layers` if there is none.
size_t last_layer_like(const Shape& shape, size_t layers, bool windowed) {
  for (size_t index = layers; index-- > 0;) {
    if (shape.traits[index].windowed == windowed) return index;
  }
  return layers;
}

Status check_shared_layers(const Shape& shape) {
  SHEARS_TRY(check_range("number of layers that share keys and values", shape.shared_layers, 0,
                         shape.layers - 1));
  const size_t own = shape.unshared_layers();
  for (size_t index = own; index < shape.layers; ++index) {
    if (last_layer_like(shape, own, shape.traits[index].windowed) < own) continue;
    return fail(Code::bad_file,
                "layer %zu shares keys and values, but no earlier layer with the same kind of "
                "attention (sliding window or full) has its own",
                index);
  }
  SHEARS_TRY(check_multiple("feed-forward size of the first layers",
                            shape.unshared_feed_forward.value_or(shape.feed_forward), kBlockColumns,
                            shape.feed_forward));
  SHEARS_TRY(check_multiple("width of a per-layer embedding", shape.layer_embedding, kBlockColumns,
                            limits::kWidth));
  SHEARS_TRY(check_positive("cap on logits", shape.logit_cap.value_or(1)));
  const size_t size = shape.window_head_size.value_or(shape.head_size);
  SHEARS_TRY(check_multiple("head size in sliding windows", size, kHeadMultiple, shape.head_size));
  if (shape.window) {
    SHEARS_TRY(check_positive("RoPE base for sliding windows", shape.local_rope_base.value_or(0)));
  }
  return check_multiple("size of a window's heads together", shape.heads * size, kBlockColumns,
                        limits::kHeads * limits::kHeadSize);
}

bool is_in_scope(Scope scope, const LayerShape& layer) {
  // clang-format off
  switch (scope) {
    case Scope::attention:   return layer.mixer == Mixer::attention;
    case Scope::own_kv:      return layer.has_cache;
    case Scope::convolution: return layer.mixer == Mixer::convolution;
    case Scope::delta_net:   return layer.mixer == Mixer::delta_net;
    default:                 return true;
  }
  // clang-format on
}

// How much of YaRN's scaling a pair gets, from 0 to 1.
double yarn_share(const Rope& rope, size_t pair, size_t pairs) {
  const auto pair_with = [&](double turns) {
    const double period = static_cast<double>(rope.original_context) / turns;
    return static_cast<double>(pairs) * std::log(period / (2 * std::numbers::pi)) /
           std::log(rope.base);
  };
  const double first = std::max(std::floor(pair_with(rope.yarn->fast_turns)), 0.0);
  const double last =
      std::min(std::ceil(pair_with(rope.yarn->slow_turns)), static_cast<double>(2 * pairs - 1));
  return std::clamp((static_cast<double>(pair) - first) / (last == first ? 1 : last - first), 0.0,
                    1.0);
}

// Queries and keys each have the magnitude.
float rope_gain_of(const Rope& rope) {
  const double magnitude = rope.magnitude * (rope.yarn ? yarn_magnitude(rope.scale) : 1);
  return static_cast<float>(magnitude * magnitude);
}

}  // namespace

double yarn_magnitude(double scale, double weight) {
  return scale > 1 ? 1 + 0.1 * weight * std::log(scale) : 1;
}

double Shape::rope_frequency(RopeKind kind, size_t pair) const {
  if (kind == RopeKind::none || pair >= rope_pairs(kind)) return 0;
  const double exponent = -static_cast<double>(pair) / static_cast<double>(rope_pairs(kind));
  if (kind == RopeKind::local) return std::pow(*local_rope_base, exponent);
  const double divisor = rope->divisors ? (*rope->divisors)[pair] : 1;
  if (divisor >= kNoTurn) return 0;
  const double scaled = std::pow(rope->base, exponent) / (rope->scale * divisor);
  if (!rope->yarn) return scaled;
  return std::lerp(scaled * rope->scale, scaled, yarn_share(*rope, pair, rope_pairs()));
}

float Shape::query_scale(uint64_t position) const {
  if (!scales_queries()) return 1;
  const uint64_t passed =
      std::min<uint64_t>(position, trained_context - 1) / rope->original_context;
  return static_cast<float>(1 + rope->query_slope * std::log(static_cast<double>(passed + 1)));
}

size_t Shape::recurrent_layers_before(size_t index) const {
  if (taps == 0) return 0;
  const auto before = std::span(traits).first(index);
  return index - std::ranges::count(before, Mixer::attention, &LayerTraits::mixer);
}

size_t Shape::layer_of(size_t kv_head) const {
  size_t index = kv_head / kv_heads;
  for (size_t i = 0; taps > 0 && i <= index; ++i) {
    if (traits[i].mixer != Mixer::attention) ++index;
  }
  return index;
}

LayerShape Shape::layer(size_t index) const {
  SHEARS_ASSERT(index < traits.size());
  const LayerTraits& own = traits[index];
  const RopeKind kind = !rope || !own.rotated             ? RopeKind::none
                        : own.windowed && local_rope_base ? RopeKind::local
                                                          : RopeKind::global;
  const bool shares = index >= unshared_layers();
  const size_t kv_layer = shares ? last_layer_like(*this, unshared_layers(), own.windowed) : index;
  const size_t size = own.windowed ? window_head_size.value_or(head_size) : head_size;
  const size_t recurrent_index = recurrent_layers_before(index);
  return {.mixer = own.mixer,
          .heads = heads,
          .kv_heads = kv_heads,
          .head_size = size,
          .feed_forward = shares ? feed_forward : unshared_feed_forward.value_or(feed_forward),
          .rope = kind,
          .rope_pairs = std::min(rope_pairs(), size / 2),
          .rope_gain = kind == RopeKind::global ? rope_gain_of(*rope) : 1,
          .window = own.windowed ? window : std::nullopt,
          .score_scale = multipliers.score.value_or(1 / std::sqrt(static_cast<float>(size))),
          .kv_layer = kv_layer,
          .has_cache = own.mixer == Mixer::attention && !shares,
          .first_kv_head = (kv_layer - recurrent_index) * kv_heads,
          .outlier_keys = own.outlier_keys,
          .recurrent_index = recurrent_index};
}

size_t Shape::size_of(Extent extent, size_t layer_index) const {
  const LayerShape own = layer(layer_index);
  // clang-format off
  switch (extent) {
    case Extent::one:                   break;
    case Extent::width:                 return width;
    case Extent::token_width:           return projected_width.value_or(width);
    case Extent::feed_forward:          return own.feed_forward;
    case Extent::gate_and_up:           return 2 * own.feed_forward;
    case Extent::head:                  return own.head_size;
    case Extent::rope_pairs:            return rope_pairs();
    case Extent::all_heads:             return own.heads * own.head_size;
    case Extent::all_kv_heads:          return own.kv_heads * own.head_size;
    case Extent::all_three:             return (own.heads + 2 * own.kv_heads) * own.head_size;
    case Extent::vocabulary:            return vocabulary;
    case Extent::context:               return trained_context;
    case Extent::gated_heads:           return 2 * own.heads * own.head_size;
    case Extent::taps:                  return taps;
    case Extent::three_widths:          return 3 * width;
    case Extent::delta_head:            return delta_net.head_size;
    case Extent::delta_heads:           return delta_net.value_heads;
    case Extent::delta_heads_twice:     return 2 * delta_net.value_heads;
    case Extent::delta_values:          return delta_net.values();
    case Extent::delta_inputs:          return delta_net.inputs();
    case Extent::delta_inputs_and_gate: return delta_net.inputs() + delta_net.values();
    case Extent::layer_embedding:       return layer_embedding;
    case Extent::all_layer_embeddings:  return layers * layer_embedding;
  }
  // clang-format on
  return 1;
}

Status check_layer_count(size_t layers) {
  return check_range("number of layers", layers, 1, limits::kLayers);
}

Status check_shape(const Shape& shape, const Architecture& architecture) {
  SHEARS_TRY(check_layer_count(shape.layers));
  SHEARS_TRY(check_multiple("width", shape.width, kBlockColumns, limits::kWidth));
  SHEARS_TRY(
      check_multiple("feed-forward size", shape.feed_forward, kBlockColumns, limits::kFeedForward));
  SHEARS_TRY(check_range("number of heads", shape.heads, 1, limits::kHeads));
  SHEARS_TRY(check_range("number of KV heads", shape.kv_heads, 1, limits::kHeads));
  if (shape.heads % shape.kv_heads != 0) {
    return fail(Code::bad_file, "the model has %zu heads; expected a multiple of its %zu KV heads",
                shape.heads, shape.kv_heads);
  }
  SHEARS_TRY(check_multiple("head size", shape.head_size, kHeadMultiple, limits::kHeadSize));
  SHEARS_TRY(check_multiple("size of all heads together", shape.heads * shape.head_size,
                            kBlockColumns, limits::kHeads * limits::kHeadSize));
  SHEARS_TRY(check_range("vocabulary size", shape.vocabulary, 1, limits::kVocabulary));
  SHEARS_TRY(
      check_range("trained context", shape.trained_context, kMinContext, limits::kTrainedContext));
  SHEARS_TRY(check_multiple("width of a token", shape.projected_width.value_or(shape.width),
                            kBlockColumns, limits::kWidth));
  SHEARS_TRY(check_range("sliding window", shape.window.value_or(0), 0, limits::kWindow));
  SHEARS_TRY(check_positive("norm epsilon", shape.norm_epsilon));
  SHEARS_TRY(check_multipliers(shape.multipliers));
  if (architecture.recurrent_mixer != Mixer::attention) {
    SHEARS_TRY(check_recurrent_layers(shape, architecture.recurrent_mixer));
  }
  if (architecture.has_shared_kv) SHEARS_TRY(check_shared_layers(shape));
  if ((shape.projected_width || shape.norms_after) && !architecture.find(Role::project_in)) {
    return fail(Code::unsupported,
                "Shears lacks projected token embeddings and post-norm layers for %s",
                architecture.gguf_name);
  }
  return shape.rope ? check_rope(*shape.rope, shape) : Status();
}

bool has_tensor(const Architecture& architecture, const Shape& shape, Role role, size_t layer) {
  if (architecture.find(role) == nullptr) return false;
  const TensorSpec& spec = spec_of(role);
  if (spec.per_layer() && !is_in_scope(spec.scope, shape.layer(layer))) return false;
  // clang-format off
  switch (role) {
    case Role::output_norm:          return !shape.norms_after;
    case Role::project_in:
    case Role::project_out:          return shape.projected_width.has_value();
    case Role::rope_divisors:        return shape.rope && shape.rope->divisors;
    case Role::short_rope_divisors:
    case Role::long_rope_divisors:   return shape.rope && shape.rope->long_rope;
    case Role::delta_input:
    case Role::delta_gate:           return !shape.delta_net.fuses_gate;
    case Role::delta_input_gate:     return shape.delta_net.fuses_gate;
    case Role::delta_strength:
    case Role::delta_decay:          return !shape.delta_net.fuses_decay;
    case Role::delta_strength_decay: return shape.delta_net.fuses_decay;
    default:                         return true;
  }
  // clang-format on
}

GgufName::GgufName(const TensorPlace& place, const Architecture* family) {
  const TensorSpec spec = place.spec();
  const FamilyTensor* own = family == nullptr ? nullptr : family->find(place.role);
  const char* name = own != nullptr && own->gguf_name != nullptr ? own->gguf_name : spec.gguf_name;
  if (spec.per_layer()) {
    std::snprintf(text_.data(), text_.size(), "blk.%zu.%s%s", place.layer, name, spec.gguf_ending);
  } else {
    std::snprintf(text_.data(), text_.size(), "%s%s", name, spec.gguf_ending);
  }
}

GgufName::GgufName(const Architecture& architecture, const char* key) {
  std::snprintf(text_.data(), text_.size(), "%s.%s", architecture.gguf_name, key);
}

}  // namespace shears
