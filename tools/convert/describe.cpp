#include "tools/convert/describe.h"

#include "runtime/model/metadata.h"

namespace shears {
namespace {

// The version of the block layouts, which readers expect to find.
constexpr uint32_t kQuantizationVersion = 2;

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

void add_shape(Metadata& metadata, const Architecture& architecture, const Shape& shape) {
  const auto set = [&](const char* key, auto value) {
    metadata[GgufName(architecture, key).c_str()] = value;
  };
  const auto set_size = [&](const char* key, size_t size) {
    set(key, static_cast<uint32_t>(size));
  };
  set_size(shape_keys::kLayers, shape.layers);
  set_size(shape_keys::kWidth, shape.width);
  set_size(shape_keys::kFeedForward, shape.feed_forward);
  set_size(shape_keys::kHeads, shape.heads);
  set_size(shape_keys::kKvHeads, shape.kv_heads);
  set_size(shape_keys::kKeySize, shape.head_size);
  set_size(shape_keys::kValueSize, shape.head_size);
  set_size(shape_keys::kRotatedSize, shape.head_size);
  set_size(shape_keys::kVocabulary, shape.vocabulary);
  set_size(shape_keys::kTrainedContext, shape.trained_context);
  set(shape_keys::kNormEpsilon, shape.norm_epsilon);
  set(shape_keys::kRopeBase, static_cast<float>(shape.rope_base));
}

void add_vocabulary(Metadata& metadata, const VocabularySpec& vocabulary) {
  std::vector<std::string> texts;
  std::vector<int32_t> types;
  for (const auto& [text, type] : vocabulary.tokens) {
    texts.push_back(type == GgufTokenType::unused ? "[PAD" + std::to_string(texts.size()) + "]"
                                                  : text);
    types.push_back(static_cast<int32_t>(type));
  }
  metadata["tokenizer.ggml.model"] = std::string("gpt2");
  metadata["tokenizer.ggml.pre"] = vocabulary.pre_tokenizer;
  metadata["tokenizer.ggml.tokens"] = std::move(texts);
  metadata["tokenizer.ggml.token_type"] = std::move(types);
  metadata["tokenizer.ggml.merges"] = vocabulary.merges;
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
  metadata["general.quantization_version"] = kQuantizationVersion;
  add_shape(metadata, architecture, shape);
  add_vocabulary(metadata, vocabulary);
  return metadata;
}

std::vector<TensorPlace> list_tensors(const Architecture& architecture, size_t layers, bool tied) {
  std::vector<TensorPlace> places;
  for (const TensorSpec& spec : architecture.tensors) {
    if (!is_per_layer(spec.role) && !(tied && spec.role == Role::output)) places.push_back({spec});
  }
  for (size_t layer = 0; layer < layers; ++layer) {
    for (const TensorSpec& spec : architecture.tensors) {
      if (is_per_layer(spec.role)) places.push_back({spec, layer});
    }
  }
  return places;
}

}  // namespace shears
