// The list of the families that Shears runs.
#pragma once

#include "models/gemma3.h"
#include "models/gpt2.h"
#include "models/llama.h"
#include "models/opt.h"
#include "models/qwen.h"
#include "models/smollm3.h"

namespace shears {

inline constexpr const Architecture* kArchitectures[] = {&kLlama,  &kSmolLm3, &kQwen2, &kQwen3,
                                                         &kGemma3, &kGpt2,    &kOpt};

}  // namespace shears
