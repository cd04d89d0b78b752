// The families that Shears runs, and the models among them that it cannot.
#pragma once

#include "models/architecture.h"

namespace shears {

// Llama 1 to 3, Mistral and their many kin: RMSNorm, RoPE, grouped queries and SwiGLU.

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

// SmolLM3: Llama, with no RoPE in every fourth layer.

inline constexpr ConfigDefault kSmolLm3Defaults[] = {{"max_position_embeddings", 32768},
                                                     {"rope_theta", 2e6},
                                                     {"tie_word_embeddings", 1},
                                                     {"use_sliding_window", 0}};

inline constexpr Architecture kSmolLm3 = {
    .gguf_name = "smollm3",
    .checkpoint = {.model_types = {"smollm3"}, .defaults = kSmolLm3Defaults},
    .also = &kLlama,
    .unrotated_period = 4,
};

// Qwen2 and 2.5 add biases to Llama's queries, keys and values. Qwen3 has norms on its heads.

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

// The text model of Gemma 3: norms on both sides of each branch, GELU, and sliding windows.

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

// GPT-2: learned positions, LayerNorm, biases, and GELU without a gate.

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

// OPT, the model of the Scissorhands paper: learned positions, LayerNorm, biases and ReLU.
// OPT-350M has narrower tokens, with a projection at each end, and its norms after each branch.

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

inline constexpr const Architecture* kArchitectures[] = {&kLlama,  &kSmolLm3, &kQwen2, &kQwen3,
                                                         &kGemma3, &kGpt2,    &kOpt};

// A model whose arithmetic differs from its family's in a way that its files do not state. Readers
// know it by its depth.
struct OddModel {
  const Architecture* family;
  size_t layers;
  const char* refusal;
};

inline constexpr OddModel kOddModels[] = {
    // Its attention scores have a scale of their own.
    {&kGemma3, 62, "this is Gemma 3 27B; Shears runs Gemma 3 from 270M to 12B"},
};

}  // namespace shears
