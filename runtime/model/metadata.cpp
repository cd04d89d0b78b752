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
constexpr const char* kRopeFinetuned = "rope.scaling.finetuned";
constexpr const char* kYarnWeight = "rope.scaling.yarn_log_multiplier";
constexpr const char* kSharedFeedForward = "expert_shared_feed_forward_length";
// Only ollama writes these.
constexpr const char* kHeadSizeAgain = "attention.head_dim";
constexpr const char* kGlobalRopeBase = "rope.global.freq_base";
constexpr const char* kLocalRopeBase = "rope.local.freq_base";
constexpr const char* kHeadsTakeTurns = "ssm.v_head_reordered";

// Keys that are read here, or that mean nothing while the features below are off.
constexpr std::string_view kUnderstoodKeys[] = {
    keys::kLayers,        keys::kWidth,          keys::kFeedForward,    keys::kHeads,
    keys::kKvHeads,       keys::kKeySize,        keys::kValueSize,      keys::kRotatedSize,
    keys::kVocabulary,    keys::kTrainedContext, keys::kRmsEpsilon,     keys::kLayerNormEpsilon,
    keys::kRopeBase,      keys::kRopeScaling,    keys::kRopeScale,      keys::kRotatedLayers,
    keys::kWindow,        keys::kWindowedLayers, keys::kWindowRopeBase, keys::kTokenWidth,
    keys::kNormsAfter,    kOldRopeScale,         keys::kRopeMagnitude,  keys::kOriginalContext,
    keys::kYarnFastTurns, keys::kYarnSlowTurns,  kYarnWeight,           kRopeFinetuned,
    kDataLayout,          kHeadSizeAgain,        kGlobalRopeBase,       kLocalRopeBase,
};

constexpr std::string_view kMultiplierKeys[] = {keys::kEmbeddingMultiplier, keys::kScoreMultiplier,
                                                keys::kBranchMultiplier, keys::kLogitDivisor};
// From the sections of RoPE on, they matter only for images.
constexpr std::string_view kDeltaNetKeys[] = {
    keys::kRecurrentLayers, keys::kAttentionPeriod,  keys::kPassedLayers,      keys::kRopeSections,
    "mrope_sections",       "rope.mrope_section",    "rope.mrope_interleaved", "image_token_id",
    "video_token_id",       "vision_start_token_id", "vision_end_token_id"};
constexpr std::string_view kSharedKvKeys[] = {keys::kSharedLayers, keys::kWindowKeySize,
                                              keys::kWindowValueSize, keys::kWindowRotatedSize,
                                              keys::kLayerEmbedding};

// Such keys describe the parts that see images or hear, or give the sizes of experts and of Mamba
// layers. A model that really has the last two is refused for their count or their tensors.
constexpr std::string_view kIdlePrefixes[] = {"vision.", "audio.", "mm.", "expert_", "ssm."};

// A feature that the forward pass lacks, and the value with which a file says that it is unused.
struct Feature {
  const char* key;
  GgufScalar off;
  const char* name;
};

constexpr Feature kFeatures[] = {
    {"expert_count", uint64_t{0}, "a mixture of experts"},
    {"expert_used_count", uint64_t{0}, "a mixture of experts"},
    {keys::kLogitCap, 0.0, "a cap on logits"},
    {"attn_logit_softcapping", 0.0, "a cap on attention scores"},
    {"attention.causal", true, "attention to later tokens"},
    {"rope.scaling.yarn_truncate", true, "YaRN without truncation"},
    {"rope.scaling.yarn_ext_factor", 1.0, "YaRN with partial extrapolation"},
};

// What holds for a model where its file does not say.
struct Unstated {
  std::optional<double> epsilon{};
  double rope_base = Rope().base;
  double rope_scale = 1;
  bool cap_is_stray = false;  // Whether a cap on logits that the file states is not the model's.
};

Result<Unstated> find_unstated(const Gguf& gguf, const Architecture& architecture) {
  if (&architecture != &kGemma3) return Unstated{};
  const auto has = [&](const char* key) { return gguf.has(GgufName(architecture, key)); };
  const bool as_ollama_writes = !has(keys::kRmsEpsilon) || !has(keys::kRopeBase) ||
                                has(kLocalRopeBase) || has("mm.tokens_per_image");
  if (!as_ollama_writes) return Unstated{};
  SHEARS_LET(layers, gguf.integer(GgufName(architecture, keys::kLayers)));
  const auto* size = std::ranges::find(kGemma3Sizes, to_size(layers), &Gemma3Size::layers);
  const bool published = size != std::end(kGemma3Sizes);
  return Unstated{kGemma3Epsilon, kGemma3RopeBase, published ? size->rope_scale : 1,
                  published && has(kGlobalRopeBase)};
}

Status check_features(const Gguf& gguf, const Architecture& architecture,
                      const Unstated& unstated) {
  for (const Feature& feature : kFeatures) {
    const bool is_cap = feature.key == std::string_view(keys::kLogitCap);
    if (is_cap && (unstated.cap_is_stray || architecture.has_shared_kv)) continue;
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

bool is_known(std::string_view key, const Architecture& architecture) {
  if (std::ranges::count(kMultiplierKeys, key) > 0) return architecture.has_multipliers;
  if (std::ranges::count(kSharedKvKeys, key) > 0) return architecture.has_shared_kv;
  if (std::ranges::count(kDeltaNetKeys, key) > 0) {
    return architecture.recurrent_mixer == Mixer::delta_net;
  }
  if (key == keys::kConvolutionTaps) return architecture.recurrent_mixer == Mixer::convolution;
  if (key == keys::kQuerySlope) return architecture.has_query_slope;
  return std::ranges::count(kUnderstoodKeys, key) > 0 ||
         std::ranges::any_of(kIdlePrefixes,
                             [&](std::string_view prefix) { return key.starts_with(prefix); }) ||
         std::ranges::any_of(kFeatures, [&](const Feature& feature) { return feature.key == key; });
}

Status check_no_unknown_key(const Gguf& gguf, const Architecture& architecture) {
  const GgufName name(architecture, "");
  const std::string_view prefix = name;
  for (size_t i = 0; i < gguf.entry_count(); ++i) {
    const std::string_view key = gguf.entry(i).key;
    if (key.starts_with(prefix) && !is_known(key.substr(prefix.size()), architecture)) {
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

// It leaves `number` as it is if the key is missing.
Status read_float(const Gguf& gguf, const GgufName& key, float& number) {
  SHEARS_LET(value, gguf.real(key, number));
  number = static_cast<float>(value);
  return {};
}

bool is_list(const Gguf& gguf, const GgufName& key) {
  const std::optional<GgufEntry> entry = gguf.find_entry(key);
  return entry && entry->is_array;
}

Status check_list_size(const GgufName& key, size_t size, const Shape& shape) {
  if (size == shape.layers) return {};
  return fail(Code::bad_file, "%s has %zu numbers; expected one for each of %zu layers",
              key.c_str(), size, shape.layers);
}

// The files of a hybrid family have a number for each layer, which is 0 for a recurrent one.
Status read_kv_heads(const Gguf& gguf, const Architecture& architecture, Shape& shape) {
  const GgufName key(architecture, keys::kKvHeads);
  if (!is_list(gguf, key)) return read_size(gguf, key, shape.kv_heads, shape.heads);
  SHEARS_LET(counts, gguf.integers(key));
  SHEARS_TRY(check_list_size(key, counts.size(), shape));
  for (size_t i = 0; i < counts.size(); ++i) {
    const auto count = static_cast<uint32_t>(counts[i]);
    if (count == 0 && architecture.recurrent_mixer != Mixer::attention) {
      shape.traits[i].mixer = architecture.recurrent_mixer;
      continue;
    }
    if (count == 0 || (shape.kv_heads != 0 && count != shape.kv_heads)) {
      return fail(Code::unsupported, "%s is %" PRId32 " for layer %zu; Shears lacks %s",
                  key.c_str(), counts[i], i,
                  count == 0 ? "Mamba layers" : "layers that differ in their KV heads");
    }
    shape.kv_heads = count;
  }
  return {};
}

// Layers that share keys and values may have a larger one than the others.
Status read_feed_forward(const Gguf& gguf, const GgufName& key, Shape& shape) {
  if (!is_list(gguf, key)) return read_size(gguf, key, shape.feed_forward);
  SHEARS_LET(sizes, gguf.integers(key));
  SHEARS_TRY(check_list_size(key, sizes.size(), shape));
  const int32_t last = sizes[shape.layers - 1];
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == (i + shape.shared_layers < shape.layers ? sizes[0] : last)) continue;
    return fail(Code::unsupported,
                "%s is %" PRId32
                " for layer %zu; Shears lacks layers that differ in their feed-forward size",
                key.c_str(), sizes[i], i);
  }
  shape.feed_forward = static_cast<uint32_t>(last);
  if (sizes[0] != last) shape.unshared_feed_forward = static_cast<uint32_t>(sizes[0]);
  return {};
}

Status read_granite_keys(const Gguf& gguf, const Architecture& architecture, Shape& shape) {
  const auto key = [&](const char* suffix) { return GgufName(architecture, suffix); };
  Multipliers& multipliers = shape.multipliers;
  SHEARS_TRY(read_float(gguf, key(keys::kEmbeddingMultiplier), multipliers.embedding));
  SHEARS_TRY(read_float(gguf, key(keys::kBranchMultiplier), multipliers.branch));
  SHEARS_TRY(read_float(gguf, key(keys::kLogitDivisor), multipliers.logit_divisor));
  if (gguf.has(key(keys::kScoreMultiplier))) {
    SHEARS_TRY(read_float(gguf, key(keys::kScoreMultiplier), multipliers.score.emplace()));
  }
  // Without experts, the shared expert is the whole feed-forward network.
  SHEARS_LET(shared, gguf.integer(key(kSharedFeedForward), 0));
  if (shared > 0) shape.feed_forward = to_size(shared);
  // In this family the key says whether there is RoPE at all.
  SHEARS_LET(rotates, gguf.boolean(key(kRopeFinetuned), true));
  if (rotates) return {};
  return fail(Code::unsupported, "%s is false; Shears lacks Granite without RoPE",
              key(kRopeFinetuned).c_str());
}

Status check_whole_head(const Gguf& gguf, const GgufName& key, size_t head_size,
                        const char* feature) {
  SHEARS_LET(size, gguf.integer(key, head_size));
  if (size == head_size) return {};
  return fail(Code::unsupported, "%s is %" PRIu64 ", not the head size of %zu; Shears lacks %s",
              key.c_str(), size, head_size, feature);
}

// Calls `set(traits, flag)` for each layer. The key has a flag for each, or the period of those
// that lack it.
template <class Set>
Status read_flags(const Gguf& gguf, const GgufName& key, size_t usual_period, Shape& shape,
                  Set set) {
  std::optional<GgufEntry> entry = gguf.find_entry(key);
  if (!entry || !entry->is_array) {
    SHEARS_LET(period, gguf.integer(key, usual_period));
    for (size_t i = 0; i < shape.layers; ++i)
      set(shape.traits[i], !is_every_nth(i, to_size(period)));
    return {};
  }
  if (entry->type != GgufType::boolean || entry->count != shape.layers) {
    return fail(Code::bad_file, "%s has %" PRIu64 " of %s; expected a bool for each of %zu layers",
                key.c_str(), entry->count, name_of(entry->type), shape.layers);
  }
  for (size_t i = 0; i < shape.layers; ++i) set(shape.traits[i], entry->pop() == GgufScalar(true));
  return {};
}

Status read_delta_net(const Gguf& gguf, const Architecture& architecture, Shape& shape) {
  const auto key = [&](const char* suffix) { return GgufName(architecture, suffix); };
  DeltaNet& net = shape.delta_net;
  SHEARS_TRY(read_size(gguf, key(keys::kDeltaTaps), shape.taps));
  SHEARS_TRY(read_size(gguf, key(keys::kDeltaKeyHeads), net.key_heads));
  SHEARS_TRY(read_size(gguf, key(keys::kDeltaValueHeads), net.value_heads));
  SHEARS_TRY(read_size(gguf, key(keys::kDeltaHeadSize), net.head_size));
  SHEARS_LET(take_turns, gguf.boolean(key(kHeadsTakeTurns), true));
  if (!take_turns && net.value_heads > net.key_heads) {
    return fail(Code::unsupported, "%s is false; Shears lacks this order of value heads",
                key(kHeadsTakeTurns).c_str());
  }
  SHEARS_LET(period, gguf.integer(key(keys::kAttentionPeriod), architecture.attention_period));
  SHEARS_TRY(read_flags(gguf, key(keys::kRecurrentLayers), to_size(period), shape,
                        [](LayerTraits& traits, bool recurrent) {
                          traits.mixer = recurrent ? Mixer::delta_net : Mixer::attention;
                        }));

  SHEARS_TRY(read_size(gguf, key(keys::kPassedLayers), shape.passed_layers, 0));
  shape.layers -= std::min(shape.layers, shape.passed_layers);
  std::ranges::fill(std::span(shape.traits).subspan(shape.layers), LayerTraits());
  const size_t first =
      std::ranges::find(shape.traits, Mixer::delta_net, &LayerTraits::mixer) - shape.traits.begin();
  net.fuses_gate = gguf.find_tensor(GgufName({Role::delta_input_gate, first})).has_value();
  net.fuses_decay = gguf.find_tensor(GgufName({Role::delta_strength_decay, first})).has_value();
  return {};
}

Status read_shared_kv(const Gguf& gguf, const Architecture& architecture, Shape& shape) {
  const auto key = [&](const char* suffix) { return GgufName(architecture, suffix); };
  SHEARS_TRY(read_size(gguf, key(keys::kSharedLayers), shape.shared_layers, 0));
  SHEARS_TRY(read_size(gguf, key(keys::kLayerEmbedding), shape.layer_embedding, 0));
  if (shape.layer_embedding == 0) return fail(Code::unsupported, "%s", kGemma4Refusal);
  SHEARS_TRY(gguf.tensor(GgufName({Role::rope_divisors})).status());
  SHEARS_LET(cap, gguf.real(key(keys::kLogitCap), 0));
  if (cap != 0) shape.logit_cap = static_cast<float>(cap);
  SHEARS_LET(size, gguf.integer(key(keys::kWindowKeySize), shape.head_size));
  if (size != shape.head_size) shape.window_head_size = to_size(size);
  SHEARS_TRY(check_whole_head(gguf, key(keys::kWindowRotatedSize), to_size(size),
                              "partial RoPE for this family"));
  return check_whole_head(gguf, key(keys::kWindowValueSize), to_size(size),
                          "values that differ in size from keys");
}

// Model checks the tensor's type and shape.
std::optional<RopeDivisors> read_divisors(const Gguf& gguf, Role role) {
  const Result<Tensor> tensor = gguf.tensor(GgufName({role}));
  if (!tensor.ok()) return std::nullopt;
  const GgufFloats stated(tensor->bytes);
  RopeDivisors divisors{};
  for (size_t i = 0; i < std::min(stated.size(), divisors.size()); ++i) divisors[i] = stated[i];
  return divisors;
}

Status read_long_rope(const Gguf& gguf, const Architecture& architecture, Shape& shape) {
  SHEARS_TRY(gguf.tensor(GgufName({Role::short_rope_divisors})).status());
  SHEARS_TRY(gguf.tensor(GgufName({Role::long_rope_divisors})).status());
  shape.rope->divisors = read_divisors(gguf, Role::short_rope_divisors);
  shape.rope->long_rope =
      LongRope{shape.trained_context, *read_divisors(gguf, Role::long_rope_divisors)};
  return read_size(gguf, GgufName(architecture, keys::kOriginalContext), shape.trained_context);
}

Status read_yarn(const Gguf& gguf, const Architecture& architecture, Rope& rope) {
  const auto key = [&](const char* suffix) { return GgufName(architecture, suffix); };
  Yarn& yarn = rope.yarn.emplace();
  SHEARS_TRY(read_float(gguf, key(keys::kYarnFastTurns), yarn.fast_turns));
  SHEARS_TRY(read_float(gguf, key(keys::kYarnSlowTurns), yarn.slow_turns));
  SHEARS_LET(weight, gguf.real(key(kYarnWeight), 0));
  rope.magnitude = static_cast<float>(rope.magnitude / yarn_magnitude(rope.scale, weight));
  return {};
}

Status read_rope_scaling(const Gguf& gguf, const Architecture& architecture,
                         const Unstated& unstated, Shape& shape) {
  const auto key = [&](const char* suffix) { return GgufName(architecture, suffix); };
  Rope& rope = *shape.rope;
  SHEARS_LET(scaling, gguf.string(key(keys::kRopeScaling), "linear"));
  SHEARS_LET(old_scale, gguf.real(key(kOldRopeScale), unstated.rope_scale));
  SHEARS_LET(scale, gguf.real(key(keys::kRopeScale), old_scale));
  SHEARS_TRY(read_float(gguf, key(keys::kRopeMagnitude), rope.magnitude));
  if ((scaling == "linear" || scaling == "yarn") && scale != 0) rope.scale = scale;
  if (architecture.find(Role::rope_divisors) != nullptr) {
    rope.divisors = read_divisors(gguf, Role::rope_divisors);
  }

  if (scaling == "yarn") return read_yarn(gguf, architecture, rope);
  const bool plain = scaling == "linear" || scaling == "none";
  // Most files of LongRoPE say so only by their tensors.
  const bool has_tensors = gguf.find_tensor(GgufName({Role::short_rope_divisors})) ||
                           gguf.find_tensor(GgufName({Role::long_rope_divisors}));
  if (architecture.find(Role::long_rope_divisors) != nullptr &&
      (scaling == "longrope" || (plain && has_tensors))) {
    return read_long_rope(gguf, architecture, shape);
  }
  if (plain) return {};
  return fail(Code::unsupported,
              "the model's RoPE scaling is '%s'; Shears has linear scaling, that of Llama 3, YaRN, "
              "and for Phi LongRoPE",
              Printable(scaling).c_str());
}

Status read_rope(const Gguf& gguf, const Architecture& architecture, const Unstated& unstated,
                 Shape& shape) {
  const auto key = [&](const char* suffix) { return GgufName(architecture, suffix); };
  SHEARS_LET(global_base, gguf.real(key(kGlobalRopeBase), unstated.rope_base));
  SHEARS_LET(base, gguf.real(key(keys::kRopeBase), global_base));
  Rope& rope = shape.rope.emplace(Rope{.base = base});
  SHEARS_TRY(read_rope_scaling(gguf, architecture, unstated, shape));
  SHEARS_TRY(read_float(gguf, key(keys::kQuerySlope), rope.query_slope));
  if (rope.yarn || shape.scales_queries()) {
    SHEARS_TRY(
        read_size(gguf, key(keys::kOriginalContext), rope.original_context, shape.trained_context));
  }
  SHEARS_TRY(read_flags(gguf, key(keys::kRotatedLayers), architecture.unrotated_period, shape,
                        [](LayerTraits& traits, bool flag) { traits.rotated = flag; }));
  if (!architecture.has_partial_rope) {
    return check_whole_head(gguf, key(keys::kRotatedSize), shape.head_size,
                            "partial RoPE for this family");
  }
  SHEARS_LET(channels, gguf.integer(key(keys::kRotatedSize), shape.head_size));
  if (channels != shape.head_size) rope.channels = to_size(channels);
  return {};
}

Status read_window(const Gguf& gguf, const Architecture& architecture, Shape& shape) {
  const auto key = [&](const char* suffix) { return GgufName(architecture, suffix); };
  SHEARS_LET(window, gguf.integer(key(keys::kWindow), 0));
  SHEARS_TRY(read_flags(gguf, key(keys::kWindowedLayers), architecture.global_period, shape,
                        [](LayerTraits& traits, bool flag) {
                          traits.windowed = flag && traits.mixer == Mixer::attention;
                        }));
  SHEARS_LET(local_base, gguf.real(key(kLocalRopeBase), architecture.window_rope_base));
  SHEARS_LET(base, gguf.real(key(keys::kWindowRopeBase), local_base));
  // Phi's files say that they have no window by one that is longer than their context.
  const bool endless = window > limits::kWindow && window >= shape.trained_context && base == 0;
  for (LayerTraits& traits : shape.traits) traits.windowed &= window > 0 && !endless;
  if (shape.windowed_layers() == 0) return {};
  shape.window = to_size(window);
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
  SHEARS_LET(unstated, find_unstated(gguf, architecture));
  SHEARS_TRY(check_features(gguf, architecture, unstated));
  SHEARS_TRY(check_data_layout(gguf, architecture));
  SHEARS_TRY(check_no_unknown_key(gguf, architecture));
  const auto key = [&](const char* suffix) { return GgufName(architecture, suffix); };
  const bool rotary = architecture.positions != Positions::learned;
  SHEARS_LET(embedding, gguf.tensor(GgufName({Role::embedding})));
  SHEARS_LET(epsilon, gguf.real(key(keys::epsilon_of(architecture)), unstated.epsilon));
  SHEARS_LET(norms_after, gguf.boolean(key(keys::kNormsAfter), false));

  Shape shape{.norm_epsilon = static_cast<float>(epsilon), .norms_after = norms_after};
  SHEARS_TRY(read_size(gguf, key(keys::kLayers), shape.layers));
  SHEARS_TRY(check_layer_count(shape.layers));
  SHEARS_TRY(read_size(gguf, key(keys::kWidth), shape.width));
  SHEARS_TRY(read_size(gguf, key(keys::kHeads), shape.heads));
  SHEARS_TRY(read_size(gguf, key(keys::kKeySize), shape.head_size, shape.default_head_size()));
  if (architecture.has_shared_kv) SHEARS_TRY(read_shared_kv(gguf, architecture, shape));
  SHEARS_TRY(read_feed_forward(gguf, key(keys::kFeedForward), shape));
  SHEARS_TRY(read_kv_heads(gguf, architecture, shape));
  SHEARS_TRY(read_size(gguf, key(keys::kVocabulary), shape.vocabulary, embedding.rows));
  SHEARS_TRY(read_size(gguf, key(keys::kTrainedContext), shape.trained_context));
  SHEARS_LET(token_width, gguf.integer(key(keys::kTokenWidth), 0));
  if (token_width > 0) shape.projected_width = to_size(token_width);
  if (architecture.has_multipliers) SHEARS_TRY(read_granite_keys(gguf, architecture, shape));
  if (architecture.normalizes_values) shape.multipliers.score = 1;
  if (architecture.recurrent_mixer == Mixer::convolution) {
    SHEARS_TRY(read_size(gguf, key(keys::kConvolutionTaps), shape.taps));
  } else if (architecture.recurrent_mixer == Mixer::delta_net) {
    SHEARS_TRY(read_delta_net(gguf, architecture, shape));
  }
  SHEARS_TRY(check_shape(shape, architecture));

  // These rely on the sizes.
  if (rotary) SHEARS_TRY(read_rope(gguf, architecture, unstated, shape));
  SHEARS_TRY(read_window(gguf, architecture, shape));
  SHEARS_TRY(check_shape(shape, architecture));
  SHEARS_TRY(check_not_odd(architecture, shape));
  SHEARS_TRY(check_whole_head(gguf, key(keys::kValueSize), shape.head_size,
                              "values that differ in size from keys"));
  SHEARS_TRY(check_whole_head(gguf, key(kHeadSizeAgain), shape.head_size, "heads of two sizes"));
  return shape;
}

}  // namespace shears
