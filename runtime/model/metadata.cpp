#include "runtime/model/metadata.h"

#include <algorithm>
#include <cinttypes>

#include "models/architectures.h"
#include "runtime/base/status.h"

namespace shears {
namespace {

namespace keys = shape_keys;

constexpr const char* kDataLayout = "tensor_data_layout";
constexpr const char* kOldRopeScale = "rope.scale_linear";

// Keys that are read here, or that mean nothing while the features below are off.
constexpr std::string_view kUnderstoodKeys[] = {
    keys::kLayers,
    keys::kWidth,
    keys::kFeedForward,
    keys::kHeads,
    keys::kKvHeads,
    keys::kKeySize,
    keys::kValueSize,
    keys::kRotatedSize,
    keys::kVocabulary,
    keys::kTrainedContext,
    keys::kRmsEpsilon,
    keys::kLayerNormEpsilon,
    keys::kRopeBase,
    keys::kRopeScaling,
    keys::kRopeScale,
    keys::kRotatedLayers,
    keys::kWindow,
    keys::kWindowedLayers,
    keys::kWindowRopeBase,
    keys::kTokenWidth,
    keys::kNormsAfter,
    kOldRopeScale,
    "rope.scaling.original_context_length",
    "rope.scaling.finetuned",
    kDataLayout,
};

// A feature that the forward pass lacks, and the value with which a file says that it is unused.
struct Feature {
  const char* key;
  GgufScalar off;
  const char* name;
};

constexpr Feature kFeatures[] = {
    {"expert_count", uint64_t{0}, "a mixture of experts"},
    {"expert_used_count", uint64_t{0}, "a mixture of experts"},
    {"final_logit_softcapping", 0.0, "a cap on logits"},
    {"attn_logit_softcapping", 0.0, "a cap on attention scores"},
    {"attention.causal", true, "attention to later tokens"},
};

Status check_features(const Gguf& gguf, const Architecture& architecture) {
  for (const Feature& feature : kFeatures) {
    const GgufName key(architecture, feature.key);
    std::optional<GgufEntry> entry = gguf.find_entry(key);
    if (entry && (entry->is_array || entry->pop() != feature.off)) {
      return fail(Code::unsupported, "the model uses %s (%s), which Shears lacks", feature.name,
                  key.c_str());
    }
  }
  return {};
}

// Files of Llama give either name to the usual order of rows.
Status check_data_layout(const Gguf& gguf, const Architecture& architecture) {
  SHEARS_LET(layout, gguf.string(GgufName(architecture, kDataLayout), "reference"));
  if (layout == "reference" || layout == "Meta AI original pth") return {};
  return fail(Code::unsupported, "the model's tensors have the layout '%s', which Shears lacks",
              Printable(layout).c_str());
}

bool is_known(std::string_view key) {
  return std::ranges::count(kUnderstoodKeys, key) > 0 ||
         std::ranges::any_of(kFeatures, [&](const Feature& feature) { return feature.key == key; });
}

Status check_no_unknown_key(const Gguf& gguf, const Architecture& architecture) {
  const GgufName name(architecture, "");
  const std::string_view prefix = name;
  for (size_t i = 0; i < gguf.entry_count(); ++i) {
    const std::string_view key = gguf.entry(i).key;
    if (key.starts_with(prefix) && !is_known(key.substr(prefix.size()))) {
      return fail(Code::unsupported, "the model sets %s, a feature that Shears lacks",
                  Printable(key).c_str());
    }
  }
  return {};
}

Status read_size(const Gguf& gguf, const GgufName& key, size_t& size,
                 std::optional<uint64_t> fallback = {}) {
  SHEARS_LET(value, gguf.integer(key, fallback));
  size = to_size(value);
  return {};
}

Status check_whole_head(const Gguf& gguf, const GgufName& key, size_t head_size,
                        const char* feature) {
  SHEARS_LET(size, gguf.integer(key, head_size));
  if (size == head_size) return {};
  return fail(Code::unsupported, "%s is %" PRIu64 ", not the head size of %zu; Shears lacks %s",
              key.c_str(), size, head_size, feature);
}

// Sets a trait of each layer. The key has a flag for each, or the period of those that lack it.
Status read_trait(const Gguf& gguf, const GgufName& key, size_t usual_period,
                  bool LayerTraits::*trait, Shape& shape) {
  std::optional<GgufEntry> entry = gguf.find_entry(key);
  if (!entry || !entry->is_array) {
    SHEARS_LET(period, gguf.integer(key, usual_period));
    for (size_t i = 0; i < shape.layers; ++i)
      shape.traits[i].*trait = !is_every_nth(i, to_size(period));
    return {};
  }
  if (entry->type != GgufType::boolean || entry->count != shape.layers) {
    return fail(Code::bad_file, "%s has %" PRIu64 " of %s; expected a bool for each of %zu layers",
                key.c_str(), entry->count, name_of(entry->type), shape.layers);
  }
  for (size_t i = 0; i < shape.layers; ++i)
    shape.traits[i].*trait = entry->pop() == GgufScalar(true);
  return {};
}

Status read_rope(const Gguf& gguf, const Architecture& architecture, Shape& shape) {
  const auto key = [&](const char* suffix) { return GgufName(architecture, suffix); };
  SHEARS_LET(scaling, gguf.string(key(keys::kRopeScaling), "linear"));
  if (scaling != "linear" && scaling != "none") {
    return fail(Code::unsupported,
                "the model's RoPE scaling is '%s'; Shears has linear scaling and that of Llama 3",
                Printable(scaling).c_str());
  }
  SHEARS_LET(old_scale, gguf.real(key(kOldRopeScale), 1));
  SHEARS_LET(scale, gguf.real(key(keys::kRopeScale), old_scale));
  SHEARS_LET(base, gguf.real(key(keys::kRopeBase), Rope().base));
  Rope& rope = shape.rope.emplace(Rope{.base = base});
  if (scaling == "linear" && scale != 0) rope.scale = scale;

  // Model checks the tensor's type and shape.
  if (const Result<Tensor> tensor = gguf.tensor(GgufName({Role::rope_divisors})); tensor.ok()) {
    const GgufFloats stated(tensor->bytes);
    auto& divisors = rope.divisors.emplace();
    for (size_t i = 0; i < std::min(stated.size(), shape.head_size / 2); ++i)
      divisors[i] = stated[i];
  }
  SHEARS_TRY(read_trait(gguf, key(keys::kRotatedLayers), architecture.unrotated_period,
                        &LayerTraits::rotated, shape));
  return check_whole_head(gguf, key(keys::kRotatedSize), shape.head_size, "partial RoPE");
}

Status read_window(const Gguf& gguf, const Architecture& architecture, Shape& shape) {
  const auto key = [&](const char* suffix) { return GgufName(architecture, suffix); };
  SHEARS_LET(window, gguf.integer(key(keys::kWindow), 0));
  SHEARS_TRY(read_trait(gguf, key(keys::kWindowedLayers), architecture.global_period,
                        &LayerTraits::windowed, shape));
  for (LayerTraits& traits : shape.traits) traits.windowed &= window > 0;
  if (shape.windowed_layers() == 0) return {};
  shape.window = to_size(window);
  SHEARS_LET(base, gguf.real(key(keys::kWindowRopeBase), architecture.window_rope_base));
  if (base != 0) shape.local_rope_base = base;
  return {};
}

Status check_not_odd(const Architecture& architecture, const Shape& shape) {
  for (const OddModel& odd : kOddModels) {
    if (odd.family == &architecture && odd.layers == shape.layers) {
      return fail(Code::unsupported, "%s", odd.refusal);
    }
  }
  return {};
}

}  // namespace

Result<const Architecture*> read_architecture(const Gguf& gguf) {
  if (gguf.tensor_count() == 0) {
    return fail(Code::bad_file,
                "this GGUF file holds only a vocabulary or other metadata, and no weights; 'shears "
                "tokenize' can use a vocabulary, but to run the model get its full file");
  }
  SHEARS_LET(kind, gguf.string("general.type", "model"));
  if (kind != "model") {
    return fail(Code::unsupported, "this GGUF file is of the type '%s'; expected a whole 'model'",
                Printable(kind).c_str());
  }
  SHEARS_LET(name, gguf.string("general.architecture"));
  for (const Architecture* architecture : kArchitectures) {
    if (name == architecture->gguf_name) return architecture;
  }
  return fail(Code::unsupported, "the architecture is '%s'; Shears runs %s",
              Printable(name).c_str(), NameList(kArchitectures, &Architecture::gguf_name).c_str());
}

Result<Shape> read_shape(const Gguf& gguf, const Architecture& architecture) {
  SHEARS_TRY(check_features(gguf, architecture));
  SHEARS_TRY(check_data_layout(gguf, architecture));
  SHEARS_TRY(check_no_unknown_key(gguf, architecture));
  const auto key = [&](const char* suffix) { return GgufName(architecture, suffix); };
  const bool rotary = architecture.positions != Positions::learned;
  SHEARS_LET(embedding, gguf.tensor(GgufName({Role::embedding})));
  SHEARS_LET(epsilon, gguf.real(key(keys::epsilon_of(architecture))));
  SHEARS_LET(norms_after, gguf.boolean(key(keys::kNormsAfter), false));

  Shape shape{.norm_epsilon = static_cast<float>(epsilon), .norms_after = norms_after};
  SHEARS_TRY(read_size(gguf, key(keys::kLayers), shape.layers));
  SHEARS_TRY(read_size(gguf, key(keys::kWidth), shape.width));
  SHEARS_TRY(read_size(gguf, key(keys::kFeedForward), shape.feed_forward));
  SHEARS_TRY(read_size(gguf, key(keys::kHeads), shape.heads));
  SHEARS_TRY(read_size(gguf, key(keys::kKvHeads), shape.kv_heads, shape.heads));
  SHEARS_TRY(read_size(gguf, key(keys::kKeySize), shape.head_size, shape.default_head_size()));
  SHEARS_TRY(read_size(gguf, key(keys::kVocabulary), shape.vocabulary, embedding.rows));
  SHEARS_TRY(read_size(gguf, key(keys::kTrainedContext), shape.trained_context));
  SHEARS_LET(token_width, gguf.integer(key(keys::kTokenWidth), 0));
  if (token_width > 0) shape.projected_width = to_size(token_width);
  SHEARS_TRY(check_shape(shape, architecture));

  // These rely on the sizes.
  if (rotary) SHEARS_TRY(read_rope(gguf, architecture, shape));
  SHEARS_TRY(read_window(gguf, architecture, shape));
  SHEARS_TRY(check_shape(shape, architecture));
  SHEARS_TRY(check_not_odd(architecture, shape));
  SHEARS_TRY(check_whole_head(gguf, key(keys::kValueSize), shape.head_size,
                              "values that differ in size from keys"));
  return shape;
}

}  // namespace shears
