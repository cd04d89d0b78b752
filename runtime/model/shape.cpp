#include "runtime/model/shape.h"

#include <cmath>
#include <cstdio>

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
  for (size_t i = 0; rope.divisors && i < shape.head_size / 2; ++i) {
    SHEARS_TRY(
        check_positive("factor for a RoPE frequency (rope_freqs.weight)", (*rope.divisors)[i]));
  }
  return {};
}

}  // namespace

LayerShape Shape::layer(size_t index) const {
  SHEARS_ASSERT(index < traits.size());
  const LayerTraits& own = traits[index];
  const RopeKind kind = own.windowed && local_rope_base ? RopeKind::local : RopeKind::global;
  return {.mixer = own.mixer,
          .heads = heads,
          .kv_heads = kv_heads,
          .head_size = head_size,
          .feed_forward = feed_forward,
          .rope = rope && own.rotated ? kind : RopeKind::none,
          .window = own.windowed ? window : std::nullopt,
          .score_scale = 1 / std::sqrt(static_cast<float>(head_size)),
          .first_kv_head = index * kv_heads,
          .outlier_keys = own.outlier_keys};
}

size_t Shape::size_of(Extent extent, size_t layer_index) const {
  const LayerShape own = layer(layer_index);
  // clang-format off
  switch (extent) {
    case Extent::one:          break;
    case Extent::width:        return width;
    case Extent::token_width:  return projected_width.value_or(width);
    case Extent::feed_forward: return own.feed_forward;
    case Extent::head:         return own.head_size;
    case Extent::half_head:    return own.head_size / 2;
    case Extent::all_heads:    return own.heads * own.head_size;
    case Extent::all_kv_heads: return own.kv_heads * own.head_size;
    case Extent::all_three:    return (own.heads + 2 * own.kv_heads) * own.head_size;
    case Extent::vocabulary:   return vocabulary;
    case Extent::context:      return trained_context;
  }
  // clang-format on
  return 1;
}

Status check_shape(const Shape& shape, const Architecture& architecture) {
  SHEARS_TRY(check_range("number of layers", shape.layers, 1, limits::kLayers));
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
  SHEARS_TRY(check_multiple("size of all heads together", shape.size_of(Extent::all_heads),
                            kBlockColumns, limits::kHeads * limits::kHeadSize));
  SHEARS_TRY(check_range("vocabulary size", shape.vocabulary, 1, limits::kVocabulary));
  SHEARS_TRY(
      check_range("trained context", shape.trained_context, kMinContext, limits::kTrainedContext));
  SHEARS_TRY(check_multiple("width of a token", shape.size_of(Extent::token_width), kBlockColumns,
                            limits::kWidth));
  SHEARS_TRY(check_range("sliding window", shape.window.value_or(0), 0, limits::kWindow));
  SHEARS_TRY(check_positive("norm epsilon", shape.norm_epsilon));
  if ((shape.projected_width || shape.norms_after) && !architecture.find(Role::project_in)) {
    return fail(Code::unsupported,
                "Shears lacks projected tokens, and norms after a branch, for %s",
                architecture.gguf_name);
  }
  return shape.rope ? check_rope(*shape.rope, shape) : Status();
}

bool has_tensor(const Architecture& architecture, const Shape& shape, Role role) {
  if (architecture.find(role) == nullptr) return false;
  if (role == Role::project_in || role == Role::project_out)
    return shape.projected_width.has_value();
  if (role == Role::rope_divisors) return shape.rope && shape.rope->divisors;
  return role != Role::output_norm || !shape.norms_after;
}

GgufName::GgufName(const TensorPlace& place) {
  const TensorSpec& spec = spec_of(place.role);
  const char* ending = place.is_bias ? "bias" : "weight";
  if (spec.per_layer) {
    std::snprintf(text_.data(), text_.size(), "blk.%zu.%s.%s", place.layer, spec.gguf_name, ending);
  } else {
    std::snprintf(text_.data(), text_.size(), "%s.%s", spec.gguf_name, ending);
  }
}

GgufName::GgufName(const Architecture& architecture, const char* key) {
  std::snprintf(text_.data(), text_.size(), "%s.%s", architecture.gguf_name, key);
}

}  // namespace shears
