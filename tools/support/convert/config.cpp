#include "tools/support/convert/config.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "models/architectures.h"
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
      {"hidden_act", "activation_function"},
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

void read_rope(const ConfigFields& config, const JsonValue& rope, Shape& shape) {
  rope["partial_rotary_factor"]
      .otherwise(config["partial_rotary_factor"])
      .require("1", "partial RoPE");
  config["rope_interleaved"].require("false", "a reader for interleaved RoPE");
  shape.rope = Rope{.base = rope["rope_theta"].real(config.real("rope_theta", Rope().base))};
  const JsonValue type = rope["rope_type"].otherwise(rope["type"]);
  if (type.is_null() || type.string() == "default") {
    rope["factor"].require("1", "RoPE scaling without a type");
  } else if (type.string() == "linear") {
    shape.rope->scale = rope["factor"].real(1);
  } else if (type.string() == "llama3") {
    read_llama3_scaling(rope, shape);
  } else {
    type.refuse("Shears lacks this RoPE scaling, and has linear and llama3");
  }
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
  const JsonValue type = config["model_type"];
  // Llama's code in transformers has no window, whatever its config says.
  if (type.is_string() && type.string() == "llama") return;
  const size_t window = config.size("sliding_window", 0);
  Shape windowed = shape;
  read_windowed_layers(config, architecture.global_period, windowed);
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
  read_rope(config, rope["full_attention"].otherwise(rope), shape);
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
  std::string known;
  for (const Architecture* architecture : kArchitectures) {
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

void check_features(const ConfigFields& config) {
  config["attention_bias"].require("false", "biases for this family");
  config["mlp_bias"].require("false", "biases for this family");
  config["enable_bias"].require("true", "OPT without biases");
  config["layer_norm_elementwise_affine"].require("true", "norms without weights");
  config["_remove_final_layer_norm"].require("false", "OPT without its last norm");
  config["num_local_experts"].require("0", "mixtures of experts");
  config["final_logit_softcapping"].require("0", "a cap on logits");
  config["attn_logit_softcapping"].require("0", "a cap on attention scores");
  config["scale_attn_weights"].require("true", "attention scores without a scale");
  config["scale_attn_by_inverse_layer_idx"].require("false", "a scale that differs by layer");
  config["use_bidirectional_attention"].require("false", "attention to later tokens");
}

// The fallbacks are those of transformers.
Shape read_sizes(const ConfigFields& config, const Architecture& architecture) {
  Shape shape;
  shape.layers = config.size("num_hidden_layers");
  shape.width = config.size("hidden_size");
  const bool gated = architecture.find(Role::gate) != nullptr;
  shape.feed_forward =
      config.size("intermediate_size", gated ? std::nullopt : std::optional(4 * shape.width));
  shape.heads = config.size("num_attention_heads");
  shape.kv_heads = config.size("num_key_value_heads", shape.heads);
  shape.head_size = config.size("head_dim", shape.default_head_size());
  shape.vocabulary = config.size("vocab_size");
  shape.trained_context = config.size("max_position_embeddings", 2048);
  shape.norm_epsilon = static_cast<float>(config.real("rms_norm_eps", 1e-6));
  const size_t token_width = config.size("word_embed_proj_dim", shape.width);
  if (token_width != shape.width) shape.projected_width = token_width;
  shape.norms_after = !config.boolean("do_layer_norm_before", true);
  return shape;
}

}  // namespace

ModelConfig read_config(const JsonValue& json) {
  const Architecture& architecture = find_architecture(json["model_type"]);
  json["quantization_config"].require(
      "null", "a reader for quantized checkpoints; get the model's float weights");
  // A model that also sees images keeps the fields of its text model apart.
  const ConfigFields config(json["text_config"].otherwise(json), architecture);
  check_activation(config["hidden_act"], architecture);
  check_features(config);

  Shape shape = read_sizes(config, architecture);
  check(check_shape(shape, architecture), json.source());
  if (config.size("query_pre_attn_scalar", shape.head_size) != shape.head_size) {
    config["query_pre_attn_scalar"].refuse("Shears needs it to be the head size");
  }
  if (architecture.positions != Positions::learned) read_positions(config, architecture, shape);
  check(check_shape(shape, architecture), json.source());

  return {&architecture, shape, config.boolean("tie_word_embeddings", false)};
}

}  // namespace shears
