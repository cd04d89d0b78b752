// SmolLM3: Llama, with no RoPE in every fourth layer.
#pragma once

#include "models/llama.h"

namespace shears {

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

}  // namespace shears
