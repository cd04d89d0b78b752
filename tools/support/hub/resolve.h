// Turns what a user calls a model into the path of a GGUF file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "tools/support/program/flags.h"

namespace shears {

enum class WeightType : uint8_t;

// Whether a published GGUF file is refused, before it is downloaded, if it would not run.
enum class HeaderCheck : uint8_t { on, off };

// Adds -m, and llama.cpp's flags for the hub. Each of them sets `name` to text that -m takes.
void add_model_flag(Flags& flags, std::string& name);

// `name`, or if that is empty $SHEARS_MODEL, or else the default model.
std::string chosen_model(const std::string& name);

// The chosen model is a GGUF file, a Hugging Face folder or a hub name. Whatever must be downloaded
// or converted is, once, into the cache. Weights are converted to `type` or the default; to give
// one for a GGUF file is a UsageError.
std::filesystem::path resolve_model(const std::string& name,
                                    std::optional<WeightType> type = std::nullopt,
                                    HeaderCheck header_check = HeaderCheck::on);

}  // namespace shears
