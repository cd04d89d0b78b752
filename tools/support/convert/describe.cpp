#include "tools/support/convert/describe.h"

#include <algorithm>
#include <functional>

#include "runtime/model/metadata.h"
#include "runtime/text/vocabulary.h"

namespace shears {
namespace {

// The value of general.file_type, which has a numbering of its own.
uint32_t file_type(WeightType type) {
  // clang-format off
  switch (type) {
    case WeightType::f16:  return 1;
    case WeightType::bf16: return 32;
    case WeightType::q8_0: return 7;
    case WeightType::q4_0: return 2;
    default:               return 0;
  }
  // clang-format on
}

// Sets the keys that follow an architecture's name.
class ShapeKeys {
 public:
  ShapeKeys(Metadata& metadata, const Architecture& architecture)
      : metadata_(metadata), architecture_(architecture) {}

  void set(const char* key, MetadataValue value) const {
    metadata_[GgufName(architecture_, key).c_str()] = std::move(value);
  }
  void set_size(const char* key, size_t size) const { set(key, static_cast<uint32_t>(size)); }
  // A list of `value_of(layer)`.
  template <class T, class ValueOf>
  void set_list(const char* key, const Shape& shape, ValueOf value_of) const {
    std::vector<T> list(shape.layers);
    for (size_t i = 0; i < shape.layers; ++i) list[i] = static_cast<T>(value_of(shape.layer(i)));
    set(key, list);
  }
  // The layers are listed only where they differ from the family's usual ones.
  void set_trait(const char* key, const Shape& shape, bool LayerTraits::*trait,
                 size_t usual_period) const {
    std::vector<bool> flags(shape.layers);
    bool usual = true;
    for (size_t i = 0; i < shape.layers; ++i) {
      flags[i] = shape.traits[i].*trait;
      usual &= flags[i] != is_every_nth(i, usual_period);
    }
    if (!usual) set(key, flags);
  }

 private:
  Metadata& metadata_;
  const Architecture& architecture_;
};

void add_sizes(const ShapeKeys& keys, const Shape& shape) {
  keys.set_size(shape_keys::kLayers, shape.layers);
  keys.set_size(shape_keys::kWidth, shape.width);
  keys.set_size(shape_keys::kFeedForward, shape.feed_forward);
  keys.set_size(shape_keys::kHeads, shape.heads);
  keys.set_size(shape_keys::kKvHeads, shape.kv_heads);
  keys.set_size(shape_keys::kKeySize, shape.head_size);
  keys.set_size(shape_keys::kValueSize, shape.head_size);
  keys.set_size(shape_keys::kVocabulary, shape.vocabulary);
  const bool is_long = shape.rope && shape.rope->long_rope;
  keys.set_size(shape_keys::kTrainedContext,
                is_long ? shape.rope->long_rope->context : shape.trained_context);
  if (shape.projected_width) keys.set_size(shape_keys::kTokenWidth, *shape.projected_width);
  if (shape.norms_after) keys.set(shape_keys::kNormsAfter, true);
}

void add_multipliers(const ShapeKeys& keys, const Multipliers& multipliers) {
  keys.set(shape_keys::kEmbeddingMultiplier, multipliers.embedding);
  if (multipliers.score) keys.set(shape_keys::kScoreMultiplier, *multipliers.score);
  keys.set(shape_keys::kBranchMultiplier, multipliers.branch);
  keys.set(shape_keys::kLogitDivisor, multipliers.logit_divisor);
}

void add_rope_scaling(const ShapeKeys& keys, const Shape& shape) {
  const Rope& rope = *shape.rope;
  if (rope.scale != 1 || rope.yarn) {
    keys.set(shape_keys::kRopeScaling, std::string(rope.yarn ? "yarn" : "linear"));
    keys.set(shape_keys::kRopeScale, static_cast<float>(rope.scale));
  }
  if (rope.yarn) {
    keys.set(shape_keys::kYarnFastTurns, rope.yarn->fast_turns);
    keys.set(shape_keys::kYarnSlowTurns, rope.yarn->slow_turns);
  }
  if (rope.magnitude != 1) keys.set(shape_keys::kRopeMagnitude, rope.magnitude);
  if (shape.scales_queries()) keys.set(shape_keys::kQuerySlope, rope.query_slope);
  const size_t original = rope.long_rope ? shape.trained_context : rope.original_context;
  if (original > 0) keys.set_size(shape_keys::kOriginalContext, original);
}

void add_rope_and_window(const ShapeKeys& keys, const Architecture& architecture,
                         const Shape& shape) {
  keys.set_size(shape_keys::kRotatedSize, 2 * shape.rope_pairs());
  keys.set(shape_keys::kRopeBase, static_cast<float>(shape.rope->base));
  add_rope_scaling(keys, shape);
  keys.set_trait(shape_keys::kRotatedLayers, shape, &LayerTraits::rotated,
                 architecture.unrotated_period);
  if (!shape.window) return;
  keys.set_size(shape_keys::kWindow, *shape.window);
  keys.set_trait(shape_keys::kWindowedLayers, shape, &LayerTraits::windowed,
                 architecture.global_period);
  if (shape.local_rope_base) {
    keys.set(shape_keys::kWindowRopeBase, static_cast<float>(*shape.local_rope_base));
  }
}

void add_convolution(const ShapeKeys& keys, const Shape& shape) {
  keys.set_size(shape_keys::kConvolutionTaps, shape.taps);
  keys.set_list<int32_t>(shape_keys::kKvHeads, shape, std::mem_fn(&LayerShape::own_kv_heads));
}

void add_delta_net(const ShapeKeys& keys, const Shape& shape) {
  const DeltaNet& net = shape.delta_net;
  keys.set_size(shape_keys::kDeltaTaps, shape.taps);
  keys.set_size(shape_keys::kDeltaKeyHeads, net.key_heads);
  keys.set_size(shape_keys::kDeltaValueHeads, net.value_heads);
  keys.set_size(shape_keys::kDeltaHeadSize, net.head_size);
  keys.set_size(shape_keys::kDeltaValues, net.values());
  keys.set_list<bool>(shape_keys::kRecurrentLayers, shape,
                      [](const LayerShape& layer) { return layer.mixer != Mixer::attention; });
  // Other readers need these. Without images, any that cover the pairs give the same result.
  const auto pairs = static_cast<int32_t>(shape.rope_pairs());
  keys.set(shape_keys::kRopeSections,
           std::vector<int32_t>{(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0});
}

void add_shared_kv(const ShapeKeys& keys, const Shape& shape) {
  keys.set_size(shape_keys::kSharedLayers, shape.shared_layers);
  keys.set_size(shape_keys::kLayerEmbedding, shape.layer_embedding);
  for (const char* key :
       {shape_keys::kWindowKeySize, shape_keys::kWindowValueSize, shape_keys::kWindowRotatedSize}) {
    keys.set_size(key, shape.head_size_for(RopeKind::local));
  }
  keys.set_list<bool>(shape_keys::kWindowedLayers, shape,
                      [](const LayerShape& layer) { return layer.window.has_value(); });
  if (shape.unshared_feed_forward) {
    keys.set_list<int32_t>(shape_keys::kFeedForward, shape, std::mem_fn(&LayerShape::feed_forward));
  }
  if (shape.logit_cap) keys.set(shape_keys::kLogitCap, *shape.logit_cap);
}

// GGUF has three keys for these, and ollama has a list for more.
void add_end_tokens(Metadata& metadata, const VocabularySpec& vocabulary) {
  if (!vocabulary.eos) return;
  const std::vector<uint32_t>& others = vocabulary.other_end_tokens;
  metadata["tokenizer.ggml.eos_token_id"] = *vocabulary.eos;
  if (!others.empty()) metadata["tokenizer.ggml.eot_token_id"] = others[0];
  if (others.size() > 1) metadata["tokenizer.ggml.eom_token_id"] = others[1];
  if (others.size() <= 2) return;
  std::vector<int32_t> all = {static_cast<int32_t>(*vocabulary.eos)};
  for (const uint32_t id : others) all.push_back(static_cast<int32_t>(id));
  metadata[vocabulary_keys::kEndTokens] = std::move(all);
}

void add_vocabulary(Metadata& metadata, const Architecture& architecture,
                    const VocabularySpec& vocabulary) {
  std::vector<std::string> texts;
  std::vector<int32_t> types;
  std::vector<int32_t> all_strips;
  for (const auto& [text, type, strips] : vocabulary.tokens) {
    texts.push_back(type == GgufTokenType::unused ? "[PAD" + std::to_string(texts.size()) + "]"
                                                  : text);
    types.push_back(static_cast<int32_t>(type));
    all_strips.push_back(strips);
  }
  // A file of Phi-3 that does not say is taken to have the published model's.
  const bool implied =
      std::string_view(architecture.gguf_name) == "phi3" && !vocabulary.scores.empty();
  if (implied || std::ranges::any_of(vocabulary.tokens, &VocabularySpec::Entry::strips)) {
    metadata[vocabulary_keys::kStrips] = std::move(all_strips);
  }
  if (vocabulary.whole_words) metadata[vocabulary_keys::kWholeWords] = *vocabulary.whole_words;
  if (vocabulary.pre_tokenizer == VocabularySpec::kGemma4) {
    metadata["tokenizer.ggml.model"] = vocabulary.pre_tokenizer;
    metadata["tokenizer.ggml.merges"] = vocabulary.merges;
    metadata["tokenizer.ggml.add_space_prefix"] = vocabulary.add_space;
  } else if (vocabulary.scores.empty()) {
    metadata["tokenizer.ggml.model"] = std::string("gpt2");
    metadata["tokenizer.ggml.merges"] = vocabulary.merges;
  } else {
    metadata["tokenizer.ggml.model"] = std::string("llama");
    metadata["tokenizer.ggml.scores"] = vocabulary.scores;
    metadata["tokenizer.ggml.add_space_prefix"] = vocabulary.add_space;
  }
  metadata["tokenizer.ggml.pre"] = vocabulary.pre_tokenizer;
  metadata["tokenizer.ggml.tokens"] = std::move(texts);
  metadata["tokenizer.ggml.token_type"] = std::move(types);
  metadata["tokenizer.ggml.add_bos_token"] = vocabulary.add_bos;
  if (!vocabulary.chat_template.empty())
    metadata["tokenizer.chat_template"] = vocabulary.chat_template;

  const auto set_id = [&](const std::string& name, std::optional<uint32_t> id) {
    if (id) metadata["tokenizer.ggml." + name + "_token_id"] = *id;
  };
  set_id("bos", vocabulary.bos);
  set_id("unknown", vocabulary.unknown);
  set_id("padding", vocabulary.padding);
  add_end_tokens(metadata, vocabulary);
}

}  // namespace

Metadata describe_model(const Architecture& architecture, const Shape& shape, WeightType type,
                        const VocabularySpec& vocabulary) {
  Metadata metadata;
  metadata["general.architecture"] = std::string(architecture.gguf_name);
  metadata["general.type"] = std::string("model");
  metadata["general.file_type"] = file_type(type);
  metadata["general.quantization_version"] = kGgufBlocksVersion;
  const ShapeKeys keys(metadata, architecture);
  add_sizes(keys, shape);
  keys.set(shape_keys::epsilon_of(architecture), shape.norm_epsilon);
  if (architecture.has_multipliers) add_multipliers(keys, shape.multipliers);
  if (!shape.has_learned_positions()) add_rope_and_window(keys, architecture, shape);
  if (architecture.recurrent_mixer == Mixer::convolution) add_convolution(keys, shape);
  if (architecture.recurrent_mixer == Mixer::delta_net) add_delta_net(keys, shape);
  if (architecture.has_shared_kv) add_shared_kv(keys, shape);
  add_vocabulary(metadata, architecture, vocabulary);
  return metadata;
}

}  // namespace shears
