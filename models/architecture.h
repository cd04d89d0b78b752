// What a family of models is made of, as plain data: every tensor that the forward pass knows, and
// the choices that a family makes. docs/models.md shows how to add one.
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
};

// A tensor's size along one dimension, in terms of the model's sizes.
enum class Extent : uint8_t {
  one,
  width,
  token_width,
  feed_forward,
  head,
  half_head,
  all_heads,
  all_kv_heads,
  all_three,
  vocabulary,
  context,
};

struct TensorSpec {
  Role role;
  bool per_layer;
  Extent columns;
  Extent rows;
  const char* gguf_name;  // Without the layer's prefix, and without ".weight" or ".bias".

  constexpr bool is_vector() const { return rows == Extent::one; }
  // A bias has an element for each output.
  constexpr TensorSpec bias() const {
    return {role, per_layer, is_vector() ? columns : rows, Extent::one, gguf_name};
  }
};

// In the order of the roles.
// clang-format off
inline constexpr TensorSpec kTensorSpecs[] = {
    // Role                       Layers Columns               Rows                  GGUF
    {Role::embedding,             false, Extent::token_width,  Extent::vocabulary,   "token_embd"},
    {Role::output_norm,           false, Extent::width,        Extent::one,          "output_norm"},
    {Role::output,                false, Extent::token_width,  Extent::vocabulary,   "output"},
    {Role::attention_norm,        true,  Extent::width,        Extent::one,          "attn_norm"},
    {Role::query,                 true,  Extent::width,        Extent::all_heads,    "attn_q"},
    {Role::key,                   true,  Extent::width,        Extent::all_kv_heads, "attn_k"},
    {Role::value,                 true,  Extent::width,        Extent::all_kv_heads, "attn_v"},
    {Role::attention_output,      true,  Extent::all_heads,    Extent::width,        "attn_output"},
    {Role::feed_forward_norm,     true,  Extent::width,        Extent::one,          "ffn_norm"},
    {Role::gate,                  true,  Extent::width,        Extent::feed_forward, "ffn_gate"},
    {Role::up,                    true,  Extent::width,        Extent::feed_forward, "ffn_up"},
    {Role::down,                  true,  Extent::feed_forward, Extent::width,        "ffn_down"},
    {Role::rope_divisors,         false, Extent::half_head,    Extent::one,          "rope_freqs"},
    {Role::positions,             false, Extent::width,        Extent::context,      "position_embd"},
    {Role::project_in,            false, Extent::token_width,  Extent::width,        "project_in"},
    {Role::project_out,           false, Extent::width,        Extent::token_width,  "project_out"},
    {Role::query_key_value,       true,  Extent::width,        Extent::all_three,    "attn_qkv"},
    {Role::query_norm,            true,  Extent::head,         Extent::one,          "attn_q_norm"},
    {Role::key_norm,              true,  Extent::head,         Extent::one,          "attn_k_norm"},
    {Role::attention_output_norm, true,  Extent::width,        Extent::one,          "post_attention_norm"},
    {Role::down_norm,             true,  Extent::width,        Extent::one,          "post_ffw_norm"},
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
  rope_neox,         // or i and i + head_size / 2, as it does in every checkpoint.
  learned,
};

inline constexpr bool kWithBias = true;

struct FamilyTensor {
  constexpr FamilyTensor(Role its_role, const char* name, bool with_bias = false)
      : role(its_role), has_bias(with_bias), checkpoint_name(name) {}

  Role role;
  bool has_bias;
  // Without the layer's prefix, and without ".weight" or ".bias". Null if it is computed.
  const char* checkpoint_name;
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
  bool gains_less_one = false;           // Whether a norm multiplies by one more than it stores.
  bool transposed = false;               // Whether a layer's matrices are [input][output].
  size_t unused_positions = 0;           // The rows that precede that of position 0.
  bool float_embedding = false;          // Whether even 8 bits are too few for it.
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
  bool scales_embedding = false;  // By the square root of the width.

  // For files that do not say. Zero means no such layer.
  size_t unrotated_period = 0;  // Every n-th layer has no RoPE.
  size_t global_period = 0;     // Every n-th layer sees past the sliding window, if there is one.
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
