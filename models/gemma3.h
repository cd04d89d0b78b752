// The text model of Gemma 3: norms on both sides of each branch, GELU, and sliding windows.
#pragma once

#include "models/llama.h"

namespace shears {

inline constexpr FamilyTensor kGemma3Tensors[] = {
    {Role::query_norm, "self_attn.q_norm"},
    {Role::key_norm, "self_attn.k_norm"},
    {Role::attention_output_norm, "post_attention_layernorm"},
    {Role::feed_forward_norm, "pre_feedforward_layernorm"},
    {Role::down_norm, "post_feedforward_layernorm"},
};

inline constexpr ConfigDefault kGemma3Defaults[] = {
    {"vocab_size", 262208},     {"num_attention_heads", 8},
    {"num_key_value_heads", 4}, {"head_dim", 256},
    {"rope_theta", 1e6},        {"max_position_embeddings", 131072},
    {"sliding_window", 4096},   {"query_pre_attn_scalar", 256},
    {"tie_word_embeddings", 1},
};

inline constexpr Architecture kGemma3 = {
    .gguf_name = "gemma3",
    .checkpoint = {.model_types = {"gemma3_text", "gemma3"},
                   .defaults = kGemma3Defaults,
                   .gains_less_one = true},
    .tensors = kGemma3Tensors,
    .also = &kLlama,
    .activation = Activation::gelu,
    .positions = Positions::rope_neox,
    .scales_embedding = true,
    .global_period = 6,
    .window_rope_base = 10000,
};

}  // namespace shears
