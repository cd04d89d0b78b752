#include "runtime/model/shape.h"

#include <cmath>
#include <cstdio>

#include "kernels/weight_types.h"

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

Status check_rope(const Shape& shape) {
  SHEARS_TRY(check_positive("RoPE base", shape.rope_base));
  SHEARS_TRY(check_positive("RoPE scaling factor", shape.rope_scale));
  if (shape.window_rope_base != 0) {
    SHEARS_TRY(check_positive("RoPE base for sliding windows", shape.window_rope_base));
  }
  for (size_t i = 0; shape.rope_divisors[0] != 0 && i < shape.head_size / 2; ++i) {
    SHEARS_TRY(check_positive("factor for a RoPE frequency", shape.rope_divisors[i]));
  }
  return {};
}

}  // namespace

LayerSet every_nth_layer(size_t period, size_t layers) {
  LayerSet set;
  for (size_t layer = 0; period > 0 && layer < std::min(layers, set.size()); ++layer) {
    set[layer] = (layer + 1) % period == 0;
  }
  return set;
}

size_t Shape::size_of(Extent extent) const {
  // clang-format off
  switch (extent) {
    case Extent::one:          break;
    case Extent::width:        return width;
    case Extent::token_width:  return projected_width > 0 ? projected_width : width;
    case Extent::feed_forward: return feed_forward;
    case Extent::head:         return head_size;
    case Extent::half_head:    return head_size / 2;
    case Extent::all_heads:    return heads * head_size;
    case Extent::all_kv_heads: return kv_heads * head_size;
    case Extent::all_three:    return (heads + 2 * kv_heads) * head_size;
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
  SHEARS_TRY(check_range("sliding window", shape.window, 0, limits::kWindow));
  SHEARS_TRY(check_positive("norm epsilon", shape.norm_epsilon));
  if ((shape.projected_width > 0 || shape.norms_after) && !architecture.find(Role::project_in)) {
    return fail(Code::unsupported,
                "Shears lacks projected tokens, and norms after a branch, for %s",
                architecture.gguf_name);
  }
  return architecture.positions == Positions::learned ? Status() : check_rope(shape);
}

bool has_tensor(const Architecture& architecture, const Shape& shape, Role role) {
  if (architecture.find(role) == nullptr) return false;
  if (role == Role::project_in || role == Role::project_out) return shape.projected_width > 0;
  if (role == Role::rope_divisors) return shape.rope_divisors[0] != 0;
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
