// Gets a model from the hub as GGUF.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/weight_types.h"

namespace shears {

// The name of a model on the hub. Both parts are safe paths.
struct HubName {
  std::string repository;  // "owner/name"
  std::string file{};      // A published GGUF file. If empty, the safetensors weights are meant.

  std::string text() const { return file.empty() ? repository : repository + ":" + file; }
};

// Reads "owner/name" or "owner/name:FILE.gguf", which may follow "https://huggingface.co/" or
// "hf.co/". Without such a prefix, text that is more likely a mistyped path gives nothing.
std::optional<HubName> parse_hub_name(std::string_view text);

// Whether `path` stays inside any folder that it is joined to, and is safe in a URL and on a
// terminal as it stands.
bool is_safe_path(std::string_view path);

// Its path in the cache. The first time, it downloads the named GGUF file, with any other parts
// of it, or else converts the repository's safetensors weights to `type`.
std::filesystem::path model_from_hub(const HubName& name, WeightType type);

}  // namespace shears
