// Lists the models in our cache, and removes them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/support/hub/name.h"

namespace shears {

struct CachedModel {
  std::string name;                          // -m and rm take it.
  std::optional<HubName> origin;             // With a file or a type. A folder's model has none.
  std::string folder_name;                   // Of a folder's model, if its file tells.
  std::vector<std::filesystem::path> files;  // Those of its parts that are in the cache.
  uint64_t bytes = 0;                        // A link counts for nothing.
  bool is_link = false;
  bool is_whole = true;  // It is false if a part is missing or a link is broken.
};

// The hub's models come first, and each kind is in order of its paths.
std::vector<CachedModel> cached_models();

// The models that `name` means: a listed name, a path in the cache, a folder that was converted, or
// a name on the hub. A bare one means all of that repository and revision. Throws if there is none.
std::vector<CachedModel> cached_models_named(const std::string& name);

// It follows no link: a file that is one is unlinked, and a folder that leads out of the cache is a
// Failure, before anything is removed.
void remove_cached(const std::vector<CachedModel>& models);

}  // namespace shears
