// Reads the sampling that a Hugging Face folder recommends.
#pragma once

#include <filesystem>

#include "tools/support/convert/gguf_writer.h"

namespace shears {

// The general.sampling.* keys for the folder's generation_config.json, if it has one.
Metadata read_recommended_sampling(const std::filesystem::path& folder);

}  // namespace shears
