// GPT-2: learned positions, LayerNorm, biases, and GELU without a gate.
#pragma once

#include "models/architecture.h"

namespace shears {

inline constexpr FamilyTensor kGpt2Tensors[] = {
    {Role::embedding, "transformer.wte"},
    {Role::positions, "transformer.wpe"},
    {Role::attention_norm, "ln_1", kWithBias},
    {Role::query_key_value, "attn.c_attn", kWithBias},
    {Role::attention_output, "attn.c_proj", kWithBias},
    {Role::feed_forward_norm, "ln_2", kWithBias},
    {Role::up, "mlp.c_fc", kWithBias},
    {Role::down, "mlp.c_proj", kWithBias},
    {Role::output_norm, "transformer.ln_f", kWithBias},
    {Role::output, "lm_head"},
};

inline constexpr ConfigDefault kGpt2Defaults[] = {
    {"max_position_embeddings", 1024}, {"rms_norm_eps", 1e-5}, {"tie_word_embeddings", 1}};

inline constexpr Architecture kGpt2 = {
    .gguf_name = "gpt2",
    .checkpoint = {.model_types = {"gpt2"},
                   .defaults = kGpt2Defaults,
                   .layers = "transformer.h.",
                   .transposed = true,
                   // A few channels leave its last norm 100 times as large as the others.
                   .float_embedding = true},
    .tensors = kGpt2Tensors,
    .norm = NormType::layer,
    .activation = Activation::gelu,
    .positions = Positions::learned,
};

}  // namespace shears
