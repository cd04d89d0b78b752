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
    .checkpoint = {.model_types = {"llama"}},
    .tensors = kLlamaTensors,
};

inline constexpr ConfigDefault kMistralDefaults[] = {{"max_position_embeddings", 131072},
                                                     {"sliding_window", 4096}};

inline constexpr Architecture kMistral = {
    .gguf_name = "llama",
    .checkpoint = {.model_types = {"mistral"}, .defaults = kMistralDefaults},
    .also = &kLlama,
};

// The text model of Ministral 3: Llama with YaRN, and with queries that grow with their position.

inline constexpr ConfigDefault kMinistral3Defaults[] = {
    {"max_position_embeddings", 262144}, {"rms_norm_eps", 1e-5}, {"head_dim", 128}};

inline constexpr Architecture kMinistral3 = {
    .gguf_name = "mistral3",
    .checkpoint = {.model_types = {"ministral3", "mistral3"}, .defaults = kMinistral3Defaults},
    .also = &kLlama,
    .has_query_slope = true,
};

// Granite 3 and 4: Llama with four multipliers.

inline constexpr Architecture kGranite = {
    .gguf_name = "granite",
    .checkpoint = {.model_types = {"granite"}},
    .also = &kLlama,
    .has_multipliers = true,
};

// Granite 4 is saved as a hybrid even if it has neither Mamba layers nor experts.

inline constexpr FamilyTensor kGraniteHybridTensors[] = {
    {Role::gate, "shared_mlp.input_linear", StoredAs::first_half},
    {Role::up, "shared_mlp.input_linear", StoredAs::second_half},
    {Role::down, "shared_mlp.output_linear"},
};

inline constexpr ConfigDefault kGraniteHybridDefaults[] = {{"shared_intermediate_size", 1024}};

inline constexpr Architecture kGraniteHybrid = {
    .gguf_name = "granite",
    .checkpoint = {.model_types = {"granitemoehybrid"},
                   .defaults = kGraniteHybridDefaults,
                   .feed_forward_field = "shared_intermediate_size",
                   .hybrid = true},
    .tensors = kGraniteHybridTensors,
    .also = &kLlama,
    .has_multipliers = true,
};

// Phi-3, Phi-3.5, Phi-4 and Phi-4-mini: Llama with fused matrices, partial RoPE and LongRoPE.

inline constexpr FamilyTensor kPhi3Tensors[] = {
    {Role::embedding, "model.embed_tokens"},
    {Role::short_rope_divisors, nullptr},
    {Role::long_rope_divisors, nullptr},
    {Role::attention_norm, "input_layernorm"},
    {Role::query_key_value, "self_attn.qkv_proj"},
    {Role::attention_output, "self_attn.o_proj"},
    {Role::feed_forward_norm, "post_attention_layernorm"},
    {Role::gate_up, "mlp.gate_up_proj"},
    {Role::down, "mlp.down_proj"},
    {Role::output_norm, "model.norm"},
    {Role::output, "lm_head"},
};

inline constexpr ConfigDefault kPhi3Defaults[] = {{"max_position_embeddings", 4096},
                                                  {"original_max_position_embeddings", 4096},
                                                  {"rms_norm_eps", 1e-5}};

inline constexpr Architecture kPhi3 = {
    .gguf_name = "phi3",
    .checkpoint = {.model_types = {"phi3"}, .defaults = kPhi3Defaults},
    .tensors = kPhi3Tensors,
    .positions = Positions::rope_neox,
    .has_partial_rope = true,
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
                                                   {"use_sliding_window", 0},
                                                   {"sliding_window", 4096},
                                                   {"max_window_layers", 28}};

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

inline constexpr ConfigDefault kQwen3Defaults[] = {{"max_position_embeddings", 32768},
                                                   {"use_sliding_window", 0},
                                                   {"sliding_window", 4096},
                                                   {"max_window_layers", 28},
                                                   {"head_dim", 128}};

inline constexpr Architecture kQwen3 = {
    .gguf_name = "qwen3",
    .checkpoint = {.model_types = {"qwen3"}, .defaults = kQwen3Defaults},
    .tensors = kQwen3Tensors,
    .also = &kLlama,
    .positions = Positions::rope_neox,
};

// The text model of Qwen3.5: gated DeltaNet in three layers of four, and gated attention with
// partial RoPE in the others.

inline constexpr FamilyTensor kQwen35Tensors[] = {
    {Role::embedding, "model.embed_tokens"},
    {Role::attention_norm, "input_layernorm"},
    {Role::gated_query, "self_attn.q_proj"},
    {Role::key, "self_attn.k_proj"},
    {Role::value, "self_attn.v_proj"},
    {Role::query_norm, "self_attn.q_norm"},
    {Role::key_norm, "self_attn.k_norm"},
    {Role::attention_output, "self_attn.o_proj"},
    {Role::delta_input, "linear_attn.in_proj_qkv"},
    {Role::delta_gate, "linear_attn.in_proj_z"},
    {Role::delta_input_gate, nullptr},
    {Role::delta_strength, "linear_attn.in_proj_b"},
    {Role::delta_decay, "linear_attn.in_proj_a"},
    {Role::delta_strength_decay, nullptr},
    {Role::delta_taps, "linear_attn.conv1d"},
    {Role::delta_decay_rates, "linear_attn.A_log", StoredAs::logarithm},
    {Role::delta_decay_biases, "linear_attn.dt_bias", StoredAs::parameter},
    {Role::delta_norm, "linear_attn.norm", StoredAs::whole_gains},
    {Role::delta_output, "linear_attn.out_proj"},
    {Role::feed_forward_norm, "post_attention_layernorm", "post_attention_norm"},
    {Role::gate, "mlp.gate_proj"},
    {Role::up, "mlp.up_proj"},
    {Role::down, "mlp.down_proj"},
    {Role::output_norm, "model.norm"},
    {Role::output, "lm_head"},
};

inline constexpr ConfigDefault kQwen35Defaults[] = {
    {"max_position_embeddings", 32768}, {"head_dim", 256},
    {"num_key_value_heads", 4},         {"partial_rotary_factor", 0.25},
    {"linear_conv_kernel_dim", 4},      {"linear_key_head_dim", 128},
    {"linear_value_head_dim", 128},     {"linear_num_key_heads", 16},
    {"linear_num_value_heads", 32},
};

inline constexpr Architecture kQwen35 = {
    .gguf_name = "qwen35",
    .checkpoint = {.model_types = {"qwen3_5_text", "qwen3_5"},
                   .defaults = kQwen35Defaults,
                   .gains_less_one = true},
    .tensors = kQwen35Tensors,
    .positions = Positions::rope_neox,
    .recurrent_mixer = Mixer::delta_net,
    .has_partial_rope = true,
    .attention_period = 4,
};

// LFM2 and 2.5: Qwen3's attention in some layers, and a gated short convolution in the others.

inline constexpr FamilyTensor kLfm2Tensors[] = {
    {Role::attention_norm, "operator_norm"},
    {Role::query_norm, "self_attn.q_layernorm"},
    {Role::key_norm, "self_attn.k_layernorm"},
    {Role::attention_output, "self_attn.out_proj"},
    {Role::convolution_input, "conv.in_proj"},
    {Role::convolution_taps, "conv.conv"},
    {Role::convolution_output, "conv.out_proj"},
    {Role::feed_forward_norm, "ffn_norm"},
    {Role::gate, "feed_forward.w1"},
    {Role::up, "feed_forward.w3"},
    {Role::down, "feed_forward.w2"},
    {Role::output_norm, "model.embedding_norm", "token_embd_norm"},
};

inline constexpr ConfigDefault kLfm2Defaults[] = {
    {"max_position_embeddings", 128000},
    {"num_key_value_heads", 8},
    {"rms_norm_eps", 1e-5},
    {"rope_theta", 1e6},
    {"tie_word_embeddings", 1},
    {"conv_L_cache", 3},
    {"block_auto_adjust_ff_dim", 1},
    {"block_multiple_of", 256},
};

inline constexpr Architecture kLfm2 = {
    .gguf_name = "lfm2",
    .checkpoint = {.model_types = {"lfm2"}, .defaults = kLfm2Defaults},
    .tensors = kLfm2Tensors,
    .also = &kLlama,
    .positions = Positions::rope_neox,
    .recurrent_mixer = Mixer::convolution,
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

// The text model of Gemma 4 E2B and E4B: Gemma 3 with an embedding for each layer, and with last
// layers that read the keys and values of earlier ones.

inline constexpr FamilyTensor kGemma4Tensors[] = {
    {Role::layer_embedding, "model.embed_tokens_per_layer"},
    {Role::layer_projection, "model.per_layer_model_projection"},
    {Role::layer_projection_norm, "model.per_layer_projection_norm"},
    {Role::layer_gate, "per_layer_input_gate"},
    {Role::layer_output, "per_layer_projection"},
    {Role::layer_output_norm, "post_per_layer_input_norm"},
    {Role::layer_scale, "layer_scalar", StoredAs::parameter},
};

inline constexpr ConfigDefault kGemma4Defaults[] = {
    {"vocab_size", 262144},     {"num_attention_heads", 8},
    {"num_key_value_heads", 4}, {"head_dim", 256},
    {"global_head_dim", 512},   {"max_position_embeddings", 131072},
    {"sliding_window", 512},    {"hidden_size_per_layer_input", 256},
    {"tie_word_embeddings", 1},
};

inline constexpr Architecture kGemma4 = {
    .gguf_name = "gemma4",
    .checkpoint = {.model_types = {"gemma4_text", "gemma4"}, .defaults = kGemma4Defaults},
    .tensors = kGemma4Tensors,
    .also = &kGemma3,
    .activation = Activation::gelu,
    .positions = Positions::rope_neox,
    .scales_embedding = true,
    .normalizes_values = true,
    .has_shared_kv = true,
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

inline constexpr const Architecture* kArchitectures[] = {
    &kLlama,   &kSmolLm3, &kQwen2,      &kQwen3, &kGemma3, &kGpt2,  &kOpt,
    &kGranite, &kPhi3,    &kMinistral3, &kLfm2,  &kQwen35, &kGemma4};

// Each of these has checkpoints of its own, and in GGUF is the family above with the same name.
inline constexpr const Architecture* kCheckpointVariants[] = {&kMistral, &kGraniteHybrid};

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

inline constexpr const char* kGemma4Refusal =
    "this Gemma 4 has no per-layer embeddings; Shears runs E2B and E4B, which have";

// The files of Gemma 3 that ollama publishes leave out, or misstate, what its own code knows. It
// too knows each size by its depth.
struct Gemma3Size {
  size_t layers;
  double rope_scale;
};

inline constexpr Gemma3Size kGemma3Sizes[] = {{18, 1}, {26, 1}, {34, 8}, {48, 8}, {62, 8}};
inline constexpr double kGemma3Epsilon = 1e-6;
inline constexpr double kGemma3RopeBase = 1e6;

}  // namespace shears
