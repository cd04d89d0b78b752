// OPT, the model of the Scissorhands paper: learned positions, LayerNorm, biases and ReLU.
// OPT-350M has narrower tokens, with a projection at each end, and its norms after each branch.
#pragma once

#include "models/architecture.h"

namespace shears {

inline constexpr FamilyTensor kOptTensors[] = {
    {Role::embedding, "model.decoder.embed_tokens"},
    {Role::positions, "model.decoder.embed_positions"},
    {Role::project_in, "model.decoder.project_in"},
    {Role::attention_norm, "self_attn_layer_norm", kWithBias},
    {Role::query, "self_attn.q_proj", kWithBias},
    {Role::key, "self_attn.k_proj", kWithBias},
    {Role::value, "self_attn.v_proj", kWithBias},
    {Role::attention_output, "self_attn.out_proj", kWithBias},
    {Role::feed_forward_norm, "final_layer_norm", kWithBias},
    {Role::up, "fc1", kWithBias},
    {Role::down, "fc2", kWithBias},
    {Role::output_norm, "model.decoder.final_layer_norm", kWithBias},
    {Role::project_out, "model.decoder.project_out"},
    {Role::output, "lm_head"},
};

inline constexpr ConfigDefault kOptDefaults[] = {{"rms_norm_eps", 1e-5},
                                                 {"tie_word_embeddings", 1}};

inline constexpr Architecture kOpt = {
    .gguf_name = "opt",
    .checkpoint = {.model_types = {"opt"},
                   .defaults = kOptDefaults,
                   .layers = "model.decoder.layers.",
                   .unused_positions = 2},
    .tensors = kOptTensors,
    .norm = NormType::layer,
    .activation = Activation::relu,
    .positions = Positions::learned,
};

}  // namespace shears
