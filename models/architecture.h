// What a family of models is made of, as plain data: every tensor that the forward pass knows, and
// the choices that a family makes. docs/contributing.md shows how to add one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace shears {

enum class Role : uint8_t {
  embedding,
  output_norm,
  output,
  attention_norm,
  query,
  key,
  value,
  attention_output,
  feed_forward_norm,
  gate,
  up,
  down,
  // What other families add to those of the first Llama:
  rope_divisors,
  positions,
  project_in,
  project_out,
  query_key_value,  // The rows of all three, in that order.
  query_norm,
  key_norm,
  attention_output_norm,
  down_norm,
  gate_up,  // The rows of both, in that order.
  short_rope_divisors,
  long_rope_divisors,
  gated_query,  // Each head's rows are followed by those of a gate on its output.
  // A gated short convolution:
  convolution_input,  // The gate before it, the gate after it, and what it convolves.
  convolution_taps,
  convolution_output,
  // Gated DeltaNet:
  delta_input,  // Queries, keys and values.
  delta_gate,
  delta_input_gate,  // The rows of both, in that order.
  delta_strength,
  delta_decay,
  delta_strength_decay,  // The rows of both, in that order.
  delta_taps,
  delta_decay_rates,
  delta_decay_biases,
  delta_norm,
  delta_output,
  // Per-layer embeddings:
  layer_embedding,
  layer_projection,
  layer_projection_norm,
  layer_gate,
  layer_output,
  layer_output_norm,
  layer_scale,
};

// How a layer mixes a token with those before it. All but attention are recurrent.
enum class Mixer : uint8_t { attention, convolution, delta_net };

// A tensor's size along one dimension, in terms of the model's sizes.
enum class Extent : uint8_t {
  one,
  width,
  token_width,
  feed_forward,
  gate_and_up,
  head,
  rope_pairs,
  all_heads,
  all_kv_heads,
  all_three,
  vocabulary,
  context,
  gated_heads,
  taps,
  three_widths,
  delta_head,
  delta_heads,
  delta_heads_twice,
  delta_values,
  delta_inputs,
  delta_inputs_and_gate,
  layer_embedding,
  all_layer_embeddings,
};

// Which layers have a tensor.
enum class Scope : uint8_t { model, layer, attention, own_kv, convolution, delta_net };

struct TensorSpec {
  Role role;
  Scope scope;
  Extent columns;
  Extent rows;
  const char* gguf_name;  // Without the layer's prefix.
  const char* gguf_ending = ".weight";

  constexpr bool per_layer() const { return scope != Scope::model; }
  constexpr bool is_vector() const { return rows == Extent::one; }
  // All others are f32.
  constexpr bool is_matrix() const { return !is_vector() && columns != Extent::taps; }
  // A bias has an element for each output.
  constexpr TensorSpec bias() const {
    return {role, scope, is_vector() ? columns : rows, Extent::one, gguf_name, ".bias"};
  }
};

// In the order of the roles.
// clang-format off
inline constexpr TensorSpec kTensorSpecs[] = {
    // Role                       Layers              Columns                       Rows                           GGUF
    {Role::embedding,             Scope::model,       Extent::token_width,          Extent::vocabulary,            "token_embd"},
    {Role::output_norm,           Scope::model,       Extent::width,                Extent::one,                   "output_norm"},
    {Role::output,                Scope::model,       Extent::token_width,          Extent::vocabulary,            "output"},
    {Role::attention_norm,        Scope::layer,       Extent::width,                Extent::one,                   "attn_norm"},
    {Role::query,                 Scope::attention,   Extent::width,                Extent::all_heads,             "attn_q"},
    {Role::key,                   Scope::own_kv,      Extent::width,                Extent::all_kv_heads,          "attn_k"},
    {Role::value,                 Scope::own_kv,      Extent::width,                Extent::all_kv_heads,          "attn_v"},
    {Role::attention_output,      Scope::attention,   Extent::all_heads,            Extent::width,                 "attn_output"},
    {Role::feed_forward_norm,     Scope::layer,       Extent::width,                Extent::one,                   "ffn_norm"},
    {Role::gate,                  Scope::layer,       Extent::width,                Extent::feed_forward,          "ffn_gate"},
    {Role::up,                    Scope::layer,       Extent::width,                Extent::feed_forward,          "ffn_up"},
    {Role::down,                  Scope::layer,       Extent::feed_forward,         Extent::width,                 "ffn_down"},
    {Role::rope_divisors,         Scope::model,       Extent::rope_pairs,           Extent::one,                   "rope_freqs"},
    {Role::positions,             Scope::model,       Extent::width,                Extent::context,               "position_embd"},
    {Role::project_in,            Scope::model,       Extent::token_width,          Extent::width,                 "project_in"},
    {Role::project_out,           Scope::model,       Extent::width,                Extent::token_width,           "project_out"},
    {Role::query_key_value,       Scope::attention,   Extent::width,                Extent::all_three,             "attn_qkv"},
    {Role::query_norm,            Scope::attention,   Extent::head,                 Extent::one,                   "attn_q_norm"},
    {Role::key_norm,              Scope::own_kv,      Extent::head,                 Extent::one,                   "attn_k_norm"},
    {Role::attention_output_norm, Scope::layer,       Extent::width,                Extent::one,                   "post_attention_norm"},
    {Role::down_norm,             Scope::layer,       Extent::width,                Extent::one,                   "post_ffw_norm"},
    {Role::gate_up,               Scope::layer,       Extent::width,                Extent::gate_and_up,           "ffn_up"},
    {Role::short_rope_divisors,   Scope::model,       Extent::rope_pairs,           Extent::one,                   "rope_factors_short"},
    {Role::long_rope_divisors,    Scope::model,       Extent::rope_pairs,           Extent::one,                   "rope_factors_long"},
    {Role::gated_query,           Scope::attention,   Extent::width,                Extent::gated_heads,           "attn_q"},
    {Role::convolution_input,     Scope::convolution, Extent::width,                Extent::three_widths,          "shortconv.in_proj"},
    {Role::convolution_taps,      Scope::convolution, Extent::taps,                 Extent::width,                 "shortconv.conv"},
    {Role::convolution_output,    Scope::convolution, Extent::width,                Extent::width,                 "shortconv.out_proj"},
    {Role::delta_input,           Scope::delta_net,   Extent::width,                Extent::delta_inputs,          "attn_qkv"},
    {Role::delta_gate,            Scope::delta_net,   Extent::width,                Extent::delta_values,          "attn_gate"},
    {Role::delta_input_gate,      Scope::delta_net,   Extent::width,                Extent::delta_inputs_and_gate, "attn_qkv_gate"},
    {Role::delta_strength,        Scope::delta_net,   Extent::width,                Extent::delta_heads,           "ssm_beta"},
    {Role::delta_decay,           Scope::delta_net,   Extent::width,                Extent::delta_heads,           "ssm_alpha"},
    {Role::delta_strength_decay,  Scope::delta_net,   Extent::width,                Extent::delta_heads_twice,     "ssm_beta_alpha"},
    {Role::delta_taps,            Scope::delta_net,   Extent::taps,                 Extent::delta_inputs,          "ssm_conv1d"},
    {Role::delta_decay_rates,     Scope::delta_net,   Extent::delta_heads,          Extent::one,                   "ssm_a", ""},
    {Role::delta_decay_biases,    Scope::delta_net,   Extent::delta_heads,          Extent::one,                   "ssm_dt", ".bias"},
    {Role::delta_norm,            Scope::delta_net,   Extent::delta_head,           Extent::one,                   "ssm_norm"},
    {Role::delta_output,          Scope::delta_net,   Extent::delta_values,         Extent::width,                 "ssm_out"},
    {Role::layer_embedding,       Scope::model,       Extent::all_layer_embeddings, Extent::vocabulary,            "per_layer_token_embd"},
    {Role::layer_projection,      Scope::model,       Extent::width,                Extent::all_layer_embeddings,  "per_layer_model_proj"},
    {Role::layer_projection_norm, Scope::model,       Extent::layer_embedding,      Extent::one,                   "per_layer_proj_norm"},
    {Role::layer_gate,            Scope::layer,       Extent::width,                Extent::layer_embedding,       "inp_gate"},
    {Role::layer_output,          Scope::layer,       Extent::layer_embedding,      Extent::width,                 "proj"},
    {Role::layer_output_norm,     Scope::layer,       Extent::width,                Extent::one,                   "post_norm"},
    {Role::layer_scale,           Scope::layer,       Extent::one,                  Extent::one,                   "layer_output_scale"},
};
// clang-format on

constexpr const TensorSpec& spec_of(Role role) { return kTensorSpecs[static_cast<size_t>(role)]; }

static_assert([] {
  for (const TensorSpec& spec : kTensorSpecs) {
    if (&spec_of(spec.role) != &spec) return false;
  }
  return true;
}());

enum class NormType : uint8_t { rms, layer };
enum class Activation : uint8_t { silu, gelu, relu };  // GELU is the form with tanh.

enum class Positions : uint8_t {
  rope_interleaved,  // In a GGUF file, RoPE rotates channels 2i and 2i + 1 of a head together,
  rope_neox,         // or i and i + half of those that it rotates, as in every checkpoint.
  learned,
};

inline constexpr bool kWithBias = true;

// How a checkpoint's tensor differs from that of GGUF, beyond what its CheckpointLayout says.
enum class StoredAs : uint8_t {
  alike,
  first_half,  // It has the rows of two.
  second_half,
  whole_gains,  // They are not less one.
  parameter,    // Its name has no ending, and it holds no gains.
  logarithm,    // Such a parameter, with the logarithms of the negated values.
};

struct FamilyTensor {
  constexpr FamilyTensor(Role its_role, const char* name, bool with_bias = false)
      : role(its_role), has_bias(with_bias), checkpoint_name(name) {}
  constexpr FamilyTensor(Role its_role, const char* name, StoredAs how)
      : role(its_role), stored(how), checkpoint_name(name) {}
  constexpr FamilyTensor(Role its_role, const char* name, const char* name_in_gguf)
      : role(its_role), checkpoint_name(name), gguf_name(name_in_gguf) {}

  Role role;
  bool has_bias = false;
  StoredAs stored = StoredAs::alike;
  // Without the layer's prefix, and without ".weight" or ".bias". Null if it is computed.
  const char* checkpoint_name;
  const char* gguf_name = nullptr;  // If it is not the role's usual one.
};

// The value that transformers gives to a field that a config.json leaves out.
struct ConfigDefault {
  const char* field;
  double value;
};

// How a Hugging Face folder holds the family.
struct CheckpointLayout {
  std::array<const char*, 2> model_types{};  // The values of model_type in config.json.
  std::span<const ConfigDefault> defaults{};
  const char* layers = "model.layers.";  // What precedes a layer's number.
  const char* feed_forward_field = "intermediate_size";
  bool hybrid = false;           // Whether it has Mamba layers and no RoPE by default.
  bool gains_less_one = false;   // Whether a norm multiplies by one more than it stores.
  bool transposed = false;       // Whether a layer's matrices are [input][output].
  size_t unused_positions = 0;   // The rows that precede that of position 0.
  bool float_embedding = false;  // Whether even 8 bits are too few for it.
};

// The defaults are Llama's.
struct Architecture {
  const char* gguf_name;  // The value of general.architecture.
  CheckpointLayout checkpoint;
  std::span<const FamilyTensor> tensors{};
  const Architecture* also = nullptr;  // A family whose other tensors it has too.

  NormType norm = NormType::rms;
  Activation activation = Activation::silu;
  Positions positions = Positions::rope_interleaved;
  bool scales_embedding = false;   // By the square root of the width.
  bool normalizes_values = false;  // With no gains. Its attention scores then have no scale.
  Mixer recurrent_mixer = Mixer::attention;  // That of any layers without attention.

  // What its files may state, beside what those of every family may.
  bool has_multipliers = false;
  bool has_partial_rope = false;
  bool has_query_slope = false;
  bool has_shared_kv = false;  // With it come heads of two sizes, and a cap on logits.

  // For files that do not say. Zero means no such layer.
  size_t unrotated_period = 0;  // Every n-th layer has no RoPE.
  size_t global_period = 0;     // Every n-th layer sees past the sliding window, if there is one.
  size_t attention_period = 0;  // Every n-th layer has attention, and the others are recurrent.
  double window_rope_base = 0;  // Zero if layers with a window are rotated like the others.

  // Null if the family has no such tensor.
  constexpr const FamilyTensor* find(Role role) const {
    for (const FamilyTensor& tensor : tensors) {
      if (tensor.role == role) return &tensor;
    }
    return also == nullptr ? nullptr : also->find(role);
  }
};

}  // namespace shears
