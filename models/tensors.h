// Every tensor that the forward pass knows: its part in it, its shape and its name in GGUF.
#pragma once

#include <cstddef>
#include <cstdint>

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

}  // namespace shears
