#include "tools/support/convert/config.h"

#include <algorithm>
#include <string>

#include "models/architectures.h"
#include "tools/support/convert/config_fields.h"
#include "tools/support/convert/config_positions.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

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
  shape.projected_width = token_width == shape.width ? 0 : token_width;
  shape.norms_after = !config.boolean("do_layer_norm_before", true);
  if (architecture.positions != Positions::learned) shape.rope_base = 1;  // Until it is read.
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
