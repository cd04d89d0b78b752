// Gets a model from the hub as GGUF.
#pragma once

#include <filesystem>

#include "tools/support/hub/name.h"
#include "tools/support/hub/resolve.h"

namespace shears {

// The model's path, in our cache or in Hugging Face's. The first time, it downloads the GGUF file
// that `name` means, with any other parts of it, or else converts the safetensors weights.
std::filesystem::path model_from_hub(const HubName& name, HeaderCheck header_check);

}  // namespace shears
