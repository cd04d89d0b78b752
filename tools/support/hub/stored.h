// Finds the hub's models on this machine: in our cache, and in Hugging Face's, which is only read.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "tools/support/hub/name.h"

namespace shears {

// The folders under hub_folder() for published files, and for what each tag was found to mean.
inline constexpr const char* kPublishedFolder = "files";
inline constexpr const char* kTagsFolder = "tags";

// The folder in our cache for the name's repository and revision.
std::filesystem::path hub_folder(const HubName& name);
// Where our cache keeps `name`, which has a file or a type.
std::filesystem::path cache_entry(const HubName& name);

// The safe paths under `folder` that end in ".gguf". Broken links are among them.
std::set<std::string> gguf_files_in(const std::filesystem::path& folder);

// Where Hugging Face's libraries and llama.cpp keep models. Nothing if no variable says so.
std::optional<std::filesystem::path> hf_cache_folder();
// The folder there that holds what was downloaded of the name's revision.
std::optional<std::filesystem::path> hf_snapshot(const HubName& name);
// Where it would keep the repository's file with this hash, of whichever revision.
std::optional<std::filesystem::path> hf_blob(const HubName& name, const std::string& hash);

// The name's published files in both caches.
std::set<std::string> stored_files(const HubName& name);

// Notes that the hub's list made `chosen` of `name`, which has a tag or is bare. A cache that
// cannot be written is no error: the hub is then asked again.
void remember_choice(const HubName& name, const HubName& chosen);
std::optional<HubName> remembered_choice(const HubName& name);

// The model's path, if it is whole in either cache and the hub need not be asked what `name` means.
std::optional<std::filesystem::path> find_stored(const HubName& name);

}  // namespace shears
