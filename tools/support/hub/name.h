// The names of models on the hub, and which of a repository's files a name means.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/weight_types.h"

namespace shears {

// As in llama.cpp and ollama, this tag asks for a repository's usual GGUF file.
inline constexpr const char* kLatestTag = "latest";
inline constexpr const char* kUsualTag = "Q4_K_M";

// Each of its strings is empty or a safe path. At most one of `file`, `tag` and `type` is set.
struct HubName {
  std::string repository;            // "owner/name"
  std::string revision{};            // A branch, a Git tag or a commit. It is empty for main.
  std::string file{};                // A published GGUF file.
  std::string tag{};                 // A part of such a file's name, such as "Q4_K_M".
  std::optional<WeightType> type{};  // The safetensors weights are meant, converted to this.

  HubName with_file(const std::string& path) const { return {repository, revision, path}; }
  HubName with_tag(const std::string& text) const { return {repository, revision, "", text}; }
  HubName with_type(WeightType wanted) const { return {repository, revision, "", "", wanted}; }

  // As parse_hub_name() reads it. It leaves out the type.
  std::string text() const;
};

// Reads "owner/name[@REVISION][:TAG or :FILE.gguf]", an hf:// address, or the address of a page or
// a file on the hub's site. Text that is more likely a mistyped path gives nothing.
std::optional<HubName> parse_hub_name(std::string_view text);

// Whether `path` stays inside any folder that it is joined to, and is safe in a URL and on a
// terminal as it stands.
bool is_safe_path(std::string_view path);
// With %XX for each byte other than letters, digits and those in `kept`.
std::string url_encoded(std::string_view text, std::string_view kept = "-_.");

// All the files of a split model, in order, or else `file` alone.
std::vector<std::string> parts_of(const std::string& file);

// The GGUF files that hold a language model. A split model is known by its first part.
std::vector<std::string> model_files(const std::set<std::string>& files);

// Whether `tag` is the last word of the file's name, as it is of most files that it fits.
bool ends_with_tag(const std::string& file, const std::string& tag);

// The type that the converter knows by this name, in any case.
std::optional<WeightType> encodable_type(std::string_view name);

// What `name` means in a repository that has these files, and perhaps safetensors weights. The
// result has a file or a type.
std::optional<HubName> choose_model(const HubName& name, const std::set<std::string>& files,
                                    bool has_weights);

}  // namespace shears
