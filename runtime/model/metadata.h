// Reads from a file's metadata which model it holds, and refuses what the forward pass lacks.
#pragma once

#include "models/architecture.h"
#include "runtime/base/status.h"
#include "runtime/model/gguf.h"
#include "runtime/model/shape.h"

namespace shears {

// The keys that describe a Shape. Each follows the architecture's name and a dot.
namespace shape_keys {
inline constexpr const char* kLayers = "block_count";
inline constexpr const char* kWidth = "embedding_length";
inline constexpr const char* kFeedForward = "feed_forward_length";
inline constexpr const char* kHeads = "attention.head_count";
inline constexpr const char* kKvHeads = "attention.head_count_kv";
inline constexpr const char* kKeySize = "attention.key_length";
inline constexpr const char* kValueSize = "attention.value_length";
inline constexpr const char* kRotatedSize = "rope.dimension_count";
inline constexpr const char* kVocabulary = "vocab_size";
inline constexpr const char* kTrainedContext = "context_length";
inline constexpr const char* kRmsEpsilon = "attention.layer_norm_rms_epsilon";
inline constexpr const char* kLayerNormEpsilon = "attention.layer_norm_epsilon";
inline constexpr const char* kRopeBase = "rope.freq_base";
inline constexpr const char* kRopeScaling = "rope.scaling.type";
inline constexpr const char* kRopeScale = "rope.scaling.factor";
inline constexpr const char* kRopeMagnitude = "rope.scaling.attn_factor";
inline constexpr const char* kOriginalContext = "rope.scaling.original_context_length";
inline constexpr const char* kYarnFastTurns = "rope.scaling.yarn_beta_fast";
inline constexpr const char* kYarnSlowTurns = "rope.scaling.yarn_beta_slow";
inline constexpr const char* kQuerySlope = "attention.temperature_scale";
inline constexpr const char* kRotatedLayers = "attention.rope_pattern";
inline constexpr const char* kWindow = "attention.sliding_window";
inline constexpr const char* kWindowedLayers = "attention.sliding_window_pattern";
inline constexpr const char* kWindowRopeBase = "rope.freq_base_swa";
inline constexpr const char* kEmbeddingMultiplier = "embedding_scale";
inline constexpr const char* kScoreMultiplier = "attention.scale";
inline constexpr const char* kBranchMultiplier = "residual_scale";
inline constexpr const char* kLogitDivisor = "logit_scale";
inline constexpr const char* kLogitCap = "final_logit_softcapping";
inline constexpr const char* kConvolutionTaps = "shortconv.l_cache";
inline constexpr const char* kRecurrentLayers = "attention.recurrent_layers";
inline constexpr const char* kAttentionPeriod = "full_attention_interval";
inline constexpr const char* kPassedLayers = "nextn_predict_layers";
inline constexpr const char* kRopeSections = "rope.dimension_sections";
inline constexpr const char* kDeltaTaps = "ssm.conv_kernel";
inline constexpr const char* kDeltaKeyHeads = "ssm.group_count";
inline constexpr const char* kDeltaValueHeads = "ssm.time_step_rank";
inline constexpr const char* kDeltaHeadSize = "ssm.state_size";
inline constexpr const char* kDeltaValues = "ssm.inner_size";
inline constexpr const char* kSharedLayers = "attention.shared_kv_layers";
inline constexpr const char* kWindowKeySize = "attention.key_length_swa";
inline constexpr const char* kWindowValueSize = "attention.value_length_swa";
inline constexpr const char* kWindowRotatedSize = "rope.dimension_count_swa";
inline constexpr const char* kLayerEmbedding = "embedding_length_per_layer_input";
// These two are our own, for OPT.
inline constexpr const char* kTokenWidth = "token_embedding_length";
inline constexpr const char* kNormsAfter = "norms_after";

constexpr const char* epsilon_of(const Architecture& architecture) {
  return architecture.norm == NormType::rms ? kRmsEpsilon : kLayerNormEpsilon;
}
}  // namespace shape_keys

// It also refuses files that hold no whole model.
Result<const Architecture*> read_architecture(const Gguf& gguf);

// The result has passed check_shape(). Any key of the architecture that would change the model's
// arithmetic, or that is unknown and so might, is an error.
Result<Shape> read_shape(const Gguf& gguf, const Architecture& architecture);

}  // namespace shears
