#include "tests/support/tiny_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <stdexcept>

#include "runtime/text/vocabulary.h"
#include "tests/support/numbers.h"
#include "tests/support/temp_folder.h"
#include "tools/support/convert/describe.h"
#include "tools/support/convert/quantize.h"

namespace shears {
namespace {

constexpr const char* kChatMl =
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}";

// Each joins tokens that precede it. Ġ is a space and Ċ a newline.
constexpr const char* kMerges[] = {
    "Ġ t", "h e", "Ġ a", "i n",  "Ġt he", "e r",  "o n",  "r e", "Ġ s",   "Ġ w", "n d",
    "Ġ o", "a t", "i s", "in g", "Ġa nd", "Ġo f", "Ġt o", "e d", "Ġ in",  "l l", "Ġ is",
    "o r", "e n", "Ġ b", "Ġ Ġ",  "ĠĠ ĠĠ", "Ċ Ċ",  "s t",  "u s", "us er", "' s",
};

// Byte-level BPE spells a visible Latin-1 byte as itself, and the others as U+0100 onward.
void add_bytes(VocabularySpec& vocabulary) {
  unsigned next_stand_in = 0x100;
  for (unsigned byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);
    const unsigned code = visible ? byte : next_stand_in++;
    const std::string utf8 = code < 0x80 ? std::string{static_cast<char>(code)}
                                         : std::string{static_cast<char>(0xc0 | code >> 6),
                                                       static_cast<char>(0x80 | (code & 0x3f))};
    vocabulary.tokens.push_back({utf8, GgufTokenType::normal});
  }
}

VocabularySpec make_vocabulary(const TinyOptions& options) {
  const size_t size = options.shape.vocabulary;
  if (size < kTinyMinVocabulary) throw std::invalid_argument("the vocabulary is too small");
  VocabularySpec vocabulary;
  for (const char* text : {"<|endoftext|>", "<|im_start|>", "<|im_end|>"}) {
    vocabulary.tokens.push_back({text, GgufTokenType::control});
  }
  add_bytes(vocabulary);
  for (std::string merge : kMerges) {
    if (vocabulary.tokens.size() == size) break;
    vocabulary.merges.push_back(merge);
    vocabulary.tokens.push_back({merge.erase(merge.find(' '), 1), GgufTokenType::normal});
  }
  vocabulary.tokens.resize(size);
  vocabulary.pre_tokenizer = "smollm";
  vocabulary.bos = kTinyTurnStart;
  vocabulary.eos = kTinyTurnEnd;
  if (options.chat_template) vocabulary.chat_template = kChatMl;
  return vocabulary;
}

// The deviation of a matrix's outputs for inputs of deviation 1. Attention scores then deviate by
// about 2.5, and logits by about 2.
float gain(Role role) {
  if (role == Role::query || role == Role::key) return 1.6F;
  return role == Role::embedding || role == Role::output ? 2 : 1;
}

// That of a vector which is no bias. DeltaNet then remembers some twenty tokens.
float usual_value(Role role) {
  if (role == Role::delta_decay_rates) return -0.05F;
  return role == Role::layer_scale ? 0.7F : 1;
}

// Mean 0 and deviation 1. The standard distributions differ between libraries.
float noise(std::mt19937& random) {
  return (static_cast<float>(random() >> 8) * 0x1p-23F - 1) * std::sqrt(3.0F);
}

TinyTensor make_tensor(const TensorPlace& place, const TinyOptions& options) {
  const TensorSpec spec = place.spec();
  const WeightType usual = spec.is_matrix() ? options.type : WeightType::f32;
  TinyTensor tensor;
  tensor.name = GgufName(place, options.architecture).c_str();
  tensor.type = options.role_types.contains(spec.role) && !place.is_bias
                    ? options.role_types.at(spec.role)
                    : usual;
  tensor.columns = options.shape.size_of(spec.columns, place.layer);
  tensor.rows = options.shape.size_of(spec.rows, place.layer);
  tensor.values.resize(tensor.rows * tensor.columns);

  std::seed_seq seed{place.is_bias ? ~options.seed : options.seed, static_cast<uint32_t>(spec.role),
                     static_cast<uint32_t>(place.layer)};
  std::mt19937 random(seed);
  const float mean = spec.is_vector() && !place.is_bias ? usual_value(spec.role) : 0;
  const float deviation = spec.is_vector()
                              ? 0.25F * (place.is_bias ? 1 : std::abs(mean))
                              : gain(spec.role) / std::sqrt(static_cast<float>(tensor.columns));
  for (float& value : tensor.values) value = mean + deviation * noise(random);
  // Scores that have no scale would be too peaked.
  if (spec.role == Role::key_norm && options.architecture->normalizes_values) {
    for (float& value : tensor.values) value *= 2 / std::sqrt(static_cast<float>(tensor.columns));
  }
  if (spec.columns == Extent::rope_pairs) {
    const Rope& rope = *options.shape.rope;
    const bool is_long = spec.role == Role::long_rope_divisors;
    std::copy_n((is_long ? rope.long_rope->divisors : *rope.divisors).begin(), tensor.columns,
                tensor.values.begin());
  }
  return tensor;
}

}  // namespace

std::vector<TinyOptions> tiny_families() {
  const auto with = [](const Architecture& architecture, auto change) {
    TinyOptions options{.architecture = &architecture};
    if (architecture.positions == Positions::learned) {
      options.shape.rope.reset();
      options.shape.kv_heads = options.shape.heads;
    }
    change(options.shape);
    return options;
  };
  const auto as_it_is = [](Shape&) {};
  return {
      with(kLlama,
           [](Shape& shape) {
             shape.rope->divisors.emplace() = {1, 1, 1.5F, 3, 8, 8, 8, 8};
             shape.window = 40;
             shape.traits[0].windowed = shape.traits[1].windowed = true;
           }),
      with(kSmolLm3, [](Shape& shape) { shape.traits[0].rotated = false; }),
      with(kQwen2, as_it_is),
      with(kQwen3, [](Shape& shape) { shape.head_size = 32; }),
      with(kGemma3,
           [](Shape& shape) {
             shape.rope->scale = 4;
             shape.window = 12;
             shape.traits[0].windowed = true;
             shape.local_rope_base = 100;
           }),
      with(kGpt2, as_it_is),
      with(kOpt,
           [](Shape& shape) {
             shape.projected_width = 32;
             shape.norms_after = true;
           }),
      with(kGranite,
           [](Shape& shape) {
             shape.norm_epsilon = 0.02F;
             shape.multipliers = {
                 .embedding = 3, .score = 0.2F, .branch = 0.6F, .logit_divisor = 1.5F};
           }),
      with(kPhi3,
           [](Shape& shape) {
             shape.rope->channels = 12;
             shape.rope->magnitude = 1.2F;
             shape.rope->divisors.emplace() = {1, 1, 1.25F, 1.5F, 2, 3};
             shape.rope->long_rope = LongRope{4096, {1, 2, 4, 8, 16, 32}};
           }),
      with(kMinistral3,
           [](Shape& shape) {
             shape.rope = Rope{.base = 500,
                               .scale = 4,
                               .magnitude = 0.9F,
                               .yarn = Yarn{2, 0.25F},
                               .query_slope = 0.1F,
                               .original_context = 40};
           }),
      with(kLfm2,
           [](Shape& shape) {
             shape.layers = 3;
             shape.taps = 3;
             shape.traits[0].mixer = shape.traits[2].mixer = Mixer::convolution;
           }),
      with(kQwen35,
           [](Shape& shape) {
             shape.layers = 3;
             shape.taps = 4;
             shape.delta_net = {.key_heads = 2, .value_heads = 4, .head_size = 32};
             shape.traits[1].mixer = Mixer::delta_net;
             shape.rope->channels = 8;
           }),
      with(kGemma4,
           [](Shape& shape) {
             shape.layers = 4;
             shape.shared_layers = 2;
             shape.unshared_feed_forward = 32;
             shape.head_size = 32;
             shape.window_head_size = 16;
             shape.layer_embedding = 32;
             shape.logit_cap = 5;
             shape.multipliers.score = 1;
             shape.window = 12;
             shape.traits[0].windowed = shape.traits[2].windowed = true;
             shape.local_rope_base = 100;
             RopeDivisors& divisors = shape.rope->divisors.emplace();
             for (size_t i = 0; i < 16; ++i) divisors[i] = i < 4 ? 1 : kNoTurn;
           }),
  };
}

TinyOptions tiny_family(const Architecture& architecture) {
  const std::vector<TinyOptions> all = tiny_families();
  return *std::ranges::find(all, &architecture, &TinyOptions::architecture);
}

TinyModel::TinyModel(const TinyOptions& options)
    : metadata(describe_model(*options.architecture, options.shape, options.type,
                              make_vocabulary(options))) {
  for_each_tensor(
      *options.architecture, options.shape, options.tied,
      [&](const TensorPlace& place) { tensors.push_back(make_tensor(place, options)); });
}

TinyModel wide_vocabulary_model(TinyOptions options) {
  options.type = WeightType::q8_0;
  options.shape.vocabulary = (1 << 16) + 5;
  TinyModel tiny(options);
  auto& texts = std::get<std::vector<std::string>>(tiny.metadata.at("tokenizer.ggml.tokens"));
  auto& types = std::get<std::vector<int32_t>>(tiny.metadata.at("tokenizer.ggml.token_type"));
  for (size_t token = kTinyShape.vocabulary; token < texts.size(); ++token) {
    texts[token].clear();
    for (size_t rest = token; texts[token].size() < 4; rest /= 20) {
      texts[token] += static_cast<char>('A' + rest % 20);
    }
    types[token] = static_cast<int32_t>(GgufTokenType::normal);
  }
  return tiny;
}

TinyTensor& TinyModel::tensor(Role role, size_t layer, bool is_bias) {
  const std::string name = GgufName({role, layer, is_bias}).c_str();
  const auto found = std::ranges::find(tensors, name, &TinyTensor::name);
  if (found == tensors.end()) throw std::out_of_range("the tiny model has no " + name);
  return *found;
}

std::vector<std::byte> TinyModel::bytes() const {
  std::vector<TensorSource> sources;
  Numbers numbers(1);
  sources.reserve(tensors.size());
  for (const TinyTensor& tensor : tensors) {
    const auto read_row = [&](size_t row, std::span<std::byte> bytes) {
      const auto values = std::span(tensor.values).subspan(row * tensor.columns, tensor.columns);
      if (is_encodable(tensor.type)) return encode_row(tensor.type, values, bytes);
      const float squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0F);
      const float size = std::sqrt(squares / static_cast<float>(values.size()));
      std::ranges::copy(random_weights(tensor.type, values.size(), numbers, size), bytes.begin());
    };
    sources.push_back({tensor.name, tensor.type, tensor.columns, tensor.rows, read_row});
  }
  std::vector<std::byte> file;
  write_gguf(metadata, sources, [&](std::span<const std::byte> part) {
    file.insert(file.end(), part.begin(), part.end());
  });
  return file;
}

void TinyModel::save(const std::filesystem::path& path) const {
  const std::vector<std::byte> file = bytes();
  write_file(path, {reinterpret_cast<const char*>(file.data()), file.size()});
}

TinyModel minimal_model(TinyOptions options) {
  using Texts = std::vector<std::string>;
  const bool has_scores = options.architecture == &kGemma3;
  const std::string space = has_scores ? "\u2581" : "\u0120";
  const Texts tokens = {
      "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<tool>", "<0x0A>", "t", "h", "e",
      space,           "he",           space + "t",  "[PAD]"};
  Shape& shape = options.shape;
  shape.shared_layers = std::min<size_t>(shape.shared_layers, 1);
  shape.layers = (shape.window || shape.taps > 0 ? 2 : 1) + shape.shared_layers;
  shape.width = shape.feed_forward = 32;
  shape.kv_heads = shape.kv_heads * 2 / shape.heads;
  shape.heads = 2;
  shape.trained_context = 64;

  TinyModel model(options);
  for (TinyTensor& tensor : model.tensors) {
    if (tensor.rows == shape.vocabulary) tensor.rows = tokens.size();
    tensor.values.resize(tensor.rows * tensor.columns);
  }
  Metadata& metadata = model.metadata;
  metadata[GgufName(*options.architecture, "vocab_size").c_str()] =
      static_cast<uint32_t>(tokens.size());
  metadata["tokenizer.ggml.tokens"] = tokens;
  metadata["tokenizer.ggml.token_type"] = std::vector<int32_t>{3, 3, 3, 4, 6, 1, 1, 1, 1, 1, 1, 5};
  metadata["tokenizer.ggml.merges"] = Texts{"h e", space + " t"};
  if (has_scores) {
    metadata["tokenizer.ggml.model"] = std::string("llama");
    metadata["tokenizer.ggml.scores"] =
        std::vector<float>{0, 0, 0, 0, 0, -3, -4, -5, -6, -1, -2, 0};
  }
  if (options.architecture == &kGranite) {
    metadata["granite.attention.head_count_kv"] = std::vector{static_cast<int32_t>(shape.kv_heads)};
    metadata["tokenizer.ggml.pre"] = std::string("dbrx");
  }
  if (options.architecture == &kPhi3) {
    metadata["tokenizer.ggml.pre"] = std::string("gpt-4o");
    metadata[vocabulary_keys::kStrips] = std::vector<int32_t>{0, 1, 2, 3, 0, 0, 0, 0, 0, 0, 0, 0};
  }
  if (options.architecture == &kMinistral3) {
    metadata["tokenizer.ggml.pre"] = std::string("tekken");
    metadata[vocabulary_keys::kEndTokens] = std::vector<int32_t>{2, 0};
  }
  return model;
}

ProfileData with_retention(ProfileData data, size_t head_size) {
  Numbers numbers(1);
  for (size_t head = 0; head < data.rounding.size(); ++head) {
    data.sensitivity.push_back({1});
    data.summary.push_back({static_cast<float>(head % 3)});
    std::vector<float>& row =
        data.retention.emplace_back(numbers.reals(RetentionOf<float>::size_for(head_size), 0.05F));
    RetentionOf<float>(row).bias[0] = -9;
    for (float& weight : row) weight = to_float(to_bfloat(weight));
  }
  return data;
}

}  // namespace shears
