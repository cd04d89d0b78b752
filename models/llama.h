// Llama 1 to 3, Mistral and their many kin: RMSNorm, RoPE, grouped queries and SwiGLU.
#pragma once

#include "models/architecture.h"

namespace shears {

inline constexpr FamilyTensor kLlamaTensors[] = {
    {Role::embedding, "model.embed_tokens"},
    {Role::rope_divisors, nullptr},
    {Role::attention_norm, "input_layernorm"},
    {Role::query, "self_attn.q_proj"},
    {Role::key, "self_attn.k_proj"},
    {Role::value, "self_attn.v_proj"},
    {Role::attention_output, "self_attn.o_proj"},
    {Role::feed_forward_norm, "post_attention_layernorm"},
    {Role::gate, "mlp.gate_proj"},
    {Role::up, "mlp.up_proj"},
    {Role::down, "mlp.down_proj"},
    {Role::output_norm, "model.norm"},
    {Role::output, "lm_head"},
};

inline constexpr Architecture kLlama = {
    .gguf_name = "llama",
    .checkpoint = {.model_types = {"llama", "mistral"}},
    .tensors = kLlamaTensors,
};

}  // namespace shears
