#include "tools/support/convert/config.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "models/architectures.h"
#include "runtime/base/checked.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

// The fields of a config.json by Llama's names for them, with the defaults of the model's family.
class ConfigFields {
 public:
  ConfigFields(JsonValue json, const Architecture& architecture)
      : json_(std::move(json)), defaults_(architecture.checkpoint.defaults) {}

  JsonValue operator[](const std::string& field) const {
    for (const auto& [usual, other] : kOtherNames) {
      if (field == usual && !json_[other].is_null()) return json_[other];
    }
    return json_[field];
  }

  // Whether the field is spelled out as null, which switches off what it has by default.
  bool is_switched_off(const std::string& field) const {
    return json_[field].is_null() && std::ranges::count(json_.keys(), field) > 0;
  }

  std::optional<double> default_of(std::string_view field) const {
    for (const ConfigDefault& row : defaults_) {
      if (row.field == field) return row.value;
    }
    return {};
  }

  // The family's default comes before `fallback`. With neither, a missing field throws.
  size_t size(const std::string& field, std::optional<size_t> fallback = {}) const {
    if (const std::optional<double> own = default_of(field)) fallback = static_cast<size_t>(*own);
    return to_size(fallback ? (*this)[field].integer(*fallback) : (*this)[field].integer());
  }
  double real(const std::string& field, double fallback) const {
    return (*this)[field].real(default_of(field).value_or(fallback));
  }
  bool boolean(const std::string& field, bool fallback) const {
    return (*this)[field].boolean(default_of(field).value_or(fallback ? 1 : 0) != 0);
  }

 private:
  static constexpr std::pair<const char*, const char*> kOtherNames[] = {
      {"num_hidden_layers", "n_layer"},       {"hidden_size", "n_embd"},
      {"intermediate_size", "n_inner"},       {"intermediate_size", "ffn_dim"},
      {"num_attention_heads", "n_head"},      {"max_position_embeddings", "n_positions"},
      {"rms_norm_eps", "layer_norm_epsilon"}, {"hidden_act", "hidden_activation"},
      {"hidden_act", "activation_function"},  {"rms_norm_eps", "norm_eps"},
      {"intermediate_size", "block_ff_dim"},  {"tie_word_embeddings", "tie_embedding"},
  };

  JsonValue json_;
  std::span<const ConfigDefault> defaults_;
};

// Slow pairs of channels are slowed by the whole factor, fast ones not at all, and those between
// by a share.
void read_llama3_scaling(const JsonValue& rope, Shape& shape) {
  const double factor = rope["factor"].real(8);
  const double slow = rope["low_freq_factor"].real(1);
  const double fast = rope["high_freq_factor"].real(4);
  const double context = rope["original_max_position_embeddings"].real(8192);
  if (factor < 1) rope["factor"].refuse("expected at least 1");
  auto& divisors = shape.rope->divisors.emplace();
  for (size_t pair = 0; pair < shape.head_size / 2; ++pair) {
    const double exponent = static_cast<double>(2 * pair) / static_cast<double>(shape.head_size);
    const double turns = context * std::pow(shape.rope->base, -exponent) / (2 * std::numbers::pi);
    const double kept = turns >= fast ? 1 : turns <= slow ? 0 : (turns - slow) / (fast - slow);
    divisors[pair] = static_cast<float>(1 / ((1 - kept) / factor + kept));
  }
}

size_t original_context_of(const ConfigFields& config, const JsonValue& rope, const Shape& shape) {
  constexpr const char* kField = "original_max_position_embeddings";
  return config.size(kField, to_size(rope[kField].integer(shape.trained_context)));
}

double context_factor(const JsonValue& rope, size_t original, size_t context) {
  return rope["factor"].real(static_cast<double>(context) / static_cast<double>(original));
}

void read_yarn(const JsonValue& given, size_t original, Shape& shape) {
  given["truncate"].require("true", "YaRN without truncation");
  given["attn_factor"].require("1", "this field, which readers of YaRN disagree on");
  Rope& rope = *shape.rope;
  rope.original_context = original;
  rope.scale = context_factor(given, original, shape.trained_context);
  rope.yarn = Yarn{static_cast<float>(given["beta_fast"].real(Yarn().fast_turns)),
                   static_cast<float>(given["beta_slow"].real(Yarn().slow_turns))};
  const double weight = given["mscale"].real(0);
  const double other_weight = given["mscale_all_dim"].real(0);
  const double usual = yarn_magnitude(rope.scale);
  const double implied =
      weight != 0 && other_weight != 0
          ? yarn_magnitude(rope.scale, weight) / yarn_magnitude(rope.scale, other_weight)
          : usual;
  rope.magnitude = static_cast<float>(given["attention_factor"].real(implied) / usual);
}

RopeDivisors read_divisors(const JsonValue& list, size_t pairs) {
  const std::vector<JsonValue> elements = list.elements();
  if (elements.size() != pairs) {
    list.refuse("expected a number for each of " + std::to_string(pairs) + " pairs of channels");
  }
  RopeDivisors divisors{};
  for (size_t i = 0; i < pairs; ++i) divisors[i] = static_cast<float>(elements[i].real(0));
  return divisors;
}

void read_long_rope(const JsonValue& given, size_t original, Shape& shape) {
  Rope& rope = *shape.rope;
  rope.divisors = read_divisors(given["short_factor"], shape.rope_pairs());
  rope.long_rope =
      LongRope{shape.trained_context, read_divisors(given["long_factor"], shape.rope_pairs())};
  const double factor = context_factor(given, original, shape.trained_context);
  const double implied =
      factor > 1 ? std::sqrt(1 + std::log(factor) / std::log(static_cast<double>(original))) : 1;
  rope.magnitude = static_cast<float>(given["attention_factor"].real(implied));
  shape.trained_context = original;
}

size_t read_rotated_channels(const JsonValue& given, double usual_share, const Shape& shape) {
  const double share = given.real(usual_share);
  if (share <= 0 || share > 1) given.refuse("expected a share above 0 and up to 1");
  return static_cast<size_t>(share * static_cast<double>(shape.head_size));
}

// The first pairs turn as if all did, and the others not at all.
void read_proportional_rope(const JsonValue& rope, Shape& shape) {
  if (rope["rope_type"].is_null()) rope.refuse("expected this family's parameters of RoPE");
  rope["rope_type"].require(R"("proportional")", "this RoPE scaling for Gemma 4");
  const size_t pairs = read_rotated_channels(rope["partial_rotary_factor"], 1, shape) / 2;
  shape.rope->scale = rope["factor"].real(1);
  RopeDivisors& divisors = shape.rope->divisors.emplace();
  for (size_t i = 0; i < shape.head_size / 2; ++i) divisors[i] = i < pairs ? 1 : kNoTurn;
}

void read_rope(const ConfigFields& config, const Architecture& architecture, const JsonValue& rope,
               Shape& shape) {
  config["rope_interleaved"].require("false", "a reader for interleaved RoPE");
  shape.rope = Rope{.base = rope["rope_theta"].real(config.real("rope_theta", Rope().base))};
  if (architecture.has_shared_kv) return read_proportional_rope(rope, shape);
  constexpr const char* kShare = "partial_rotary_factor";
  const JsonValue share = rope[kShare].otherwise(config[kShare]);
  if (!architecture.has_partial_rope) share.require("1", "partial RoPE for this family");
  const size_t channels =
      read_rotated_channels(share, config.default_of(kShare).value_or(1), shape);
  if (channels != shape.head_size) shape.rope->channels = channels;
  const JsonValue type = rope["rope_type"].otherwise(rope["type"]);
  const std::string name = type.is_null() ? "default" : type.string();
  if (name == "default") {
    rope["factor"].require("1", "RoPE scaling without a type");
  } else if (architecture.find(Role::long_rope_divisors) != nullptr) {
    // The first checkpoints of Phi-3 have other names for it.
    if (name != "su" && name != "yarn") type.require(R"("longrope")", "this RoPE scaling for Phi");
    read_long_rope(rope, original_context_of(config, rope, shape), shape);
  } else if (name == "linear") {
    shape.rope->scale = rope["factor"].real(1);
  } else if (name == "llama3") {
    read_llama3_scaling(rope, shape);
  } else if (name == "yarn") {
    read_yarn(rope, original_context_of(config, rope, shape), shape);
  } else {
    type.refuse(
        "Shears lacks this RoPE scaling; it has linear and llama3, and also yarn and Phi's "
        "longrope");
  }
  if (!architecture.has_query_slope) return;
  if (rope.is_null()) rope.refuse("expected this family's parameters of RoPE");
  shape.rope->query_slope = static_cast<float>(rope["llama_4_scaling_beta"].real(0));
  if (shape.scales_queries())
    shape.rope->original_context = original_context_of(config, rope, shape);
}

std::vector<JsonValue> one_for_each_layer(const JsonValue& list, size_t layers) {
  std::vector<JsonValue> elements = list.elements();
  if (elements.size() < layers) list.refuse("expected an element for each layer");
  return elements;
}

void read_rotated_layers(const ConfigFields& config, size_t usual_period, Shape& shape) {
  if (const JsonValue list = config["no_rope_layers"]; !list.is_null()) {
    const std::vector<JsonValue> flags = one_for_each_layer(list, shape.layers);
    for (size_t i = 0; i < shape.layers; ++i) shape.traits[i].rotated = flags[i].integer() != 0;
    return;
  }
  const size_t period = config.size("no_rope_layer_interval", usual_period);
  for (size_t i = 0; i < shape.layers; ++i) shape.traits[i].rotated = !is_every_nth(i, period);
}

void read_windowed_layers(const ConfigFields& config, size_t usual_period, Shape& shape) {
  if (const JsonValue list = config["layer_types"]; !list.is_null()) {
    const std::vector<JsonValue> types = one_for_each_layer(list, shape.layers);
    for (size_t i = 0; i < shape.layers; ++i) {
      shape.traits[i].windowed = types[i].string() == "sliding_attention";
      if (!shape.traits[i].windowed) types[i].require(R"("full_attention")", "this kind of layer");
    }
    return;
  }
  const size_t first = config.size("max_window_layers", 0);
  const size_t period = config.size("sliding_window_pattern", usual_period);
  for (size_t i = first; i < shape.layers; ++i) shape.traits[i].windowed = !is_every_nth(i, period);
}

void read_window(const ConfigFields& config, const Architecture& architecture,
                 const JsonValue& rope, Shape& shape) {
  // In transformers these have no window, whatever their configs say.
  if (&architecture == &kLlama || architecture.has_multipliers ||
      architecture.recurrent_mixer != Mixer::attention) {
    return;
  }
  const bool off = config.is_switched_off("sliding_window") && architecture.window_rope_base == 0;
  const size_t window = off ? 0 : config.size("sliding_window", 0);
  Shape windowed = shape;
  read_windowed_layers(config, architecture.global_period, windowed);
  if (architecture.has_shared_kv) windowed.traits[shape.layers - 1].windowed = false;
  if (window == 0 || windowed.windowed_layers() == 0 || !config.boolean("use_sliding_window", true))
    return;
  if (architecture.window_rope_base > 0) {
    rope["rope_type"].require(R"("default")", "RoPE scaling in layers with a window");
    windowed.local_rope_base =
        rope["rope_theta"].real(config.real("rope_local_base_freq", architecture.window_rope_base));
  } else if (window >= shape.trained_context) {
    return;
  }
  windowed.window = window;
  shape = windowed;
}

// Newer versions of transformers write rope_parameters in place of rope_scaling and rope_theta.
// The sizes in `shape` have been checked. It throws a Failure for a scaling that Shears lacks.
void read_positions(const ConfigFields& config, const Architecture& architecture, Shape& shape) {
  const JsonValue rope = config["rope_scaling"].otherwise(config["rope_parameters"]);
  if (architecture.window_rope_base == 0) {
    rope["full_attention"].require("null", "RoPE that differs by layer for this family");
  }
  read_rope(config, architecture, rope["full_attention"].otherwise(rope), shape);
  if (architecture.unrotated_period > 0) {
    read_rotated_layers(config, architecture.unrotated_period, shape);
  }
  read_window(config, architecture, rope["sliding_attention"], shape);
}

struct ActivationName {
  const char* name;
  Activation activation;
};

constexpr ActivationName kActivations[] = {
    {"silu", Activation::silu},     {"swish", Activation::silu},
    {"gelu_new", Activation::gelu}, {"gelu_pytorch_tanh", Activation::gelu},
    {"relu", Activation::relu},
};

const Architecture& find_architecture(const JsonValue& model_type) {
  std::vector<const Architecture*> all;
  for (const Architecture* family : kArchitectures) {
    all.push_back(family);
    for (const Architecture* variant : kCheckpointVariants) {
      if (std::string_view(variant->gguf_name) == family->gguf_name) all.push_back(variant);
    }
  }
  std::string known;
  for (const Architecture* architecture : all) {
    for (const char* name : architecture->checkpoint.model_types) {
      if (name == nullptr) continue;
      if (model_type.string() == name) return *architecture;
      known += (known.empty() ? "" : ", ") + std::string(name);
    }
  }
  model_type.refuse("Shears converts " + known);
}

void check_activation(const JsonValue& given, const Architecture& architecture) {
  if (given.is_null()) return;
  for (const auto& [name, activation] : kActivations) {
    if (activation == architecture.activation && given.string() == name) return;
  }
  given.refuse(
      std::string("Shears runs this family with ") +
      std::ranges::find(kActivations, architecture.activation, &ActivationName::activation)->name);
}

void check_features(const ConfigFields& config, const Architecture& architecture) {
  config["attention_bias"].require("false", "biases for this family");
  config["mlp_bias"].require("false", "biases for this family");
  config["enable_bias"].require("true", "OPT without biases");
  config["layer_norm_elementwise_affine"].require("true", "norms without weights");
  config["_remove_final_layer_norm"].require("false", "OPT without its last norm");
  config["num_local_experts"].require("0", "mixtures of experts");
  config["enable_moe_block"].require("false", "mixtures of experts");
  config["attention_k_eq_v"].require("false", "keys that serve as values");
  config["conv_bias"].require("false", "biases for this family");
  if (!architecture.has_shared_kv)
    config["final_logit_softcapping"].require("0", "a cap on logits");
  config["attn_logit_softcapping"].require("0", "a cap on attention scores");
  config["scale_attn_weights"].require("true", "attention scores without a scale");
  config["scale_attn_by_inverse_layer_idx"].require("false", "a scale that differs by layer");
  const JsonValue both_ways = config["use_bidirectional_attention"];
  both_ways.require(both_ways.is_string() ? R"("vision")" : "false", "attention to later tokens");
  config["is_causal"].require("true", "attention to later tokens");
}

// Without these fields, transformers gives a hybrid Mamba layers and no RoPE.
void check_only_attention(const ConfigFields& config, size_t layers) {
  const JsonValue types = config["layer_types"].otherwise(config["layers_block_type"]);
  if (types.is_null()) types.refuse("Shears lacks Mamba layers");
  for (const JsonValue& type : one_for_each_layer(types, layers)) {
    if (type.string() != "attention") type.require(R"("full_attention")", "Mamba layers");
  }
  const JsonValue positions = config["position_embedding_type"];
  if (positions.is_null() || positions.string() != "rope") {
    positions.refuse("Shears lacks Granite without RoPE");
  }
}

void read_mixers(const ConfigFields& config, const Architecture& architecture, Shape& shape) {
  const Mixer recurrent = architecture.recurrent_mixer;
  if (const JsonValue list = config["layer_types"]; !list.is_null()) {
    const std::vector<JsonValue> types = one_for_each_layer(list, shape.layers);
    for (size_t i = 0; i < shape.layers; ++i) {
      if (types[i].string() == "full_attention") continue;
      types[i].require(recurrent == Mixer::convolution ? R"("conv")" : R"("linear_attention")",
                       "this kind of layer");
      shape.traits[i].mixer = recurrent;
    }
    return;
  }
  const JsonValue indices = config["full_attn_idxs"];
  const size_t period = config.size("full_attention_interval", architecture.attention_period);
  for (size_t i = 0; i < shape.layers && (period > 0 || !indices.is_null()); ++i) {
    if (!is_every_nth(i, period)) shape.traits[i].mixer = recurrent;
  }
  if (indices.is_null()) return;
  for (const JsonValue& index : indices.elements()) {
    if (index.integer() < shape.layers)
      shape.traits[to_size(index.integer())].mixer = Mixer::attention;
  }
}

void read_lfm2(const ConfigFields& config, Shape& shape) {
  shape.taps = config.size("conv_L_cache");
  if (!config.boolean("block_auto_adjust_ff_dim", true)) return;
  constexpr const char* kMultiplier = "block_ffn_dim_multiplier";
  shape.feed_forward = std::min(shape.feed_forward, SIZE_MAX / 2) * 2 / 3;
  if (config.is_switched_off(kMultiplier)) return;
  const double size = config.real(kMultiplier, 1) * static_cast<double>(shape.feed_forward);
  const size_t unit = std::clamp<size_t>(config.size("block_multiple_of"), 1, INT32_MAX);
  shape.feed_forward =
      divide_up(static_cast<size_t>(std::clamp<double>(size, 0, INT32_MAX)), unit) * unit;
}

void read_delta_net(const ConfigFields& config, Shape& shape) {
  shape.taps = config.size("linear_conv_kernel_dim");
  shape.delta_net = {.key_heads = config.size("linear_num_key_heads"),
                     .value_heads = config.size("linear_num_value_heads"),
                     .head_size = config.size("linear_key_head_dim")};
  if (config.size("linear_value_head_dim") != shape.delta_net.head_size) {
    config["linear_value_head_dim"].refuse("Shears needs it to equal linear_key_head_dim");
  }
}

// Newer versions of transformers list the size for each layer without a window.
size_t read_global_head_size(const ConfigFields& config) {
  const JsonValue layers = config["per_layer_config"];
  if (layers.is_null()) return config.size("global_head_dim");
  size_t size = config.size("head_dim");
  for (const std::string& layer : layers.keys()) {
    for (const std::string& field : layers[layer].keys()) {
      if (field != "head_dim")
        layers[layer][field].refuse("Shears lacks layers that differ in this field");
      size = to_size(layers[layer][field].integer());
    }
  }
  return size;
}

void read_gemma4(const ConfigFields& config, Shape& shape) {
  shape.layer_embedding = config.size("hidden_size_per_layer_input");
  if (shape.layer_embedding == 0) config["hidden_size_per_layer_input"].refuse(kGemma4Refusal);
  shape.shared_layers = config.size("num_kv_shared_layers", 0);
  if (shape.shared_layers > 0 && config.boolean("use_double_wide_mlp", false)) {
    shape.unshared_feed_forward = shape.feed_forward;
    shape.feed_forward *= 2;
  }
  if (const size_t size = read_global_head_size(config); size != shape.head_size) {
    shape.window_head_size = std::exchange(shape.head_size, size);
  }
  if (const double cap = config.real("final_logit_softcapping", 0); cap != 0) {
    shape.logit_cap = static_cast<float>(cap);
  }
  shape.multipliers.score = 1;
}

Multipliers read_multipliers(const ConfigFields& config) {
  const auto read = [&](const char* field) { return static_cast<float>(config.real(field, 1)); };
  return {.embedding = read("embedding_multiplier"),
          .score = read("attention_multiplier"),
          .branch = read("residual_multiplier"),
          .logit_divisor = read("logits_scaling")};
}

// The fallbacks are those of transformers.
Shape read_sizes(const ConfigFields& config, const Architecture& architecture) {
  Shape shape;
  shape.layers = config.size("num_hidden_layers");
  shape.width = config.size("hidden_size");
  const bool gated =
      architecture.find(Role::gate) != nullptr || architecture.find(Role::gate_up) != nullptr;
  shape.feed_forward = config.size(architecture.checkpoint.feed_forward_field,
                                   gated ? std::nullopt : std::optional(4 * shape.width));
  shape.heads = config.size("num_attention_heads");
  shape.kv_heads = config.size("num_key_value_heads", shape.heads);
  shape.head_size = config.size("head_dim", shape.default_head_size());
  shape.vocabulary = config.size("vocab_size");
  shape.trained_context = config.size("max_position_embeddings", 2048);
  shape.norm_epsilon = static_cast<float>(config.real("rms_norm_eps", 1e-6));
  const size_t token_width = config.size("word_embed_proj_dim", shape.width);
  if (token_width != shape.width) shape.projected_width = token_width;
  shape.norms_after = !config.boolean("do_layer_norm_before", true);
  if (architecture.has_multipliers) shape.multipliers = read_multipliers(config);
  if (architecture.recurrent_mixer == Mixer::convolution) read_lfm2(config, shape);
  if (architecture.recurrent_mixer == Mixer::delta_net) read_delta_net(config, shape);
  if (architecture.has_shared_kv) read_gemma4(config, shape);
  return shape;
}

}  // namespace

ModelConfig read_config(const JsonValue& json) {
  // A model that also sees images keeps the fields of its text model apart, whose type may differ.
  const JsonValue text = json["text_config"];
  const Architecture& whole = find_architecture(json["model_type"]);
  const Architecture& architecture =
      text["model_type"].is_null() ? whole : find_architecture(text["model_type"]);
  json["quantization_config"].require(
      "null", "a reader for quantized checkpoints; get the model's float weights");
  const ConfigFields config(text.otherwise(json), architecture);
  check_activation(config["hidden_act"], architecture);
  check_features(config, architecture);

  Shape shape = read_sizes(config, architecture);
  check(check_shape(shape, architecture), json.source());
  if (architecture.checkpoint.hybrid) check_only_attention(config, shape.layers);
  if (architecture.recurrent_mixer != Mixer::attention) read_mixers(config, architecture, shape);
  if (config.size("query_pre_attn_scalar", shape.head_size) != shape.head_size) {
    config["query_pre_attn_scalar"].refuse("Shears needs it to be the head size");
  }
  if (architecture.positions != Positions::learned) read_positions(config, architecture, shape);
  check(check_shape(shape, architecture), json.source());

  const bool whole_is_tied = !text.is_null() && json["tie_word_embeddings"].boolean(true);
  return {&architecture, shape, whole_is_tied || config.boolean("tie_word_embeddings", false)};
}

}  // namespace shears
