// Gets a model from the hub as GGUF.
#pragma once

#include <filesystem>

#include "kernels/weight_types.h"
#include "tools/support/hub/hub_name.h"

namespace shears {

// Its path in the cache. The first time, it downloads the named GGUF file, with any other parts
// of it, or else converts the repository's safetensors weights to `type`.
std::filesystem::path model_from_hub(const HubName& name, WeightType type);

}  // namespace shears
