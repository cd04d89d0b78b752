// Qwen2 and 2.5 add biases to Llama's queries, keys and values. Qwen3 has norms on its heads.
#pragma once

#include "models/llama.h"

namespace shears {

inline constexpr FamilyTensor kQwen2Tensors[] = {
    {Role::query, "self_attn.q_proj", kWithBias},
    {Role::key, "self_attn.k_proj", kWithBias},
    {Role::value, "self_attn.v_proj", kWithBias},
};

inline constexpr ConfigDefault kQwen2Defaults[] = {{"max_position_embeddings", 32768},
                                                   {"use_sliding_window", 0}};

inline constexpr Architecture kQwen2 = {
    .gguf_name = "qwen2",
    .checkpoint = {.model_types = {"qwen2"}, .defaults = kQwen2Defaults},
    .tensors = kQwen2Tensors,
    .also = &kLlama,
    .positions = Positions::rope_neox,
};

inline constexpr FamilyTensor kQwen3Tensors[] = {
    {Role::query_norm, "self_attn.q_norm"},
    {Role::key_norm, "self_attn.k_norm"},
};

inline constexpr ConfigDefault kQwen3Defaults[] = {
    {"max_position_embeddings", 32768}, {"use_sliding_window", 0}, {"head_dim", 128}};

inline constexpr Architecture kQwen3 = {
    .gguf_name = "qwen3",
    .checkpoint = {.model_types = {"qwen3"}, .defaults = kQwen3Defaults},
    .tensors = kQwen3Tensors,
    .also = &kLlama,
    .positions = Positions::rope_neox,
};

}  // namespace shears
