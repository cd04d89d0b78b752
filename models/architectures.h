// The list of the families that Shears runs, and of the models among them that it cannot.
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
