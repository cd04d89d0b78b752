#include "tools/support/convert/describe.h"

#include "runtime/model/metadata.h"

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
  keys.set_size(shape_keys::kTrainedContext, shape.trained_context);
  if (shape.projected_width) keys.set_size(shape_keys::kTokenWidth, *shape.projected_width);
  if (shape.norms_after) keys.set(shape_keys::kNormsAfter, true);
}

void add_rope_and_window(const ShapeKeys& keys, const Architecture& architecture,
                         const Shape& shape) {
  keys.set_size(shape_keys::kRotatedSize, shape.head_size);
  keys.set(shape_keys::kRopeBase, static_cast<float>(shape.rope->base));
  if (shape.rope->scale != 1) {
    keys.set(shape_keys::kRopeScaling, std::string("linear"));
    keys.set(shape_keys::kRopeScale, static_cast<float>(shape.rope->scale));
  }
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

void add_vocabulary(Metadata& metadata, const VocabularySpec& vocabulary) {
  std::vector<std::string> texts;
  std::vector<int32_t> types;
  for (const auto& [text, type] : vocabulary.tokens) {
    texts.push_back(type == GgufTokenType::unused ? "[PAD" + std::to_string(texts.size()) + "]"
                                                  : text);
    types.push_back(static_cast<int32_t>(type));
  }
  if (vocabulary.scores.empty()) {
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
  set_id("eos", vocabulary.eos);
  set_id("eot", vocabulary.eot);
  set_id("eom", vocabulary.eom);
  set_id("unknown", vocabulary.unknown);
  set_id("padding", vocabulary.padding);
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
  if (!shape.has_learned_positions()) add_rope_and_window(keys, architecture, shape);
  add_vocabulary(metadata, vocabulary);
  return metadata;
}

}  // namespace shears
