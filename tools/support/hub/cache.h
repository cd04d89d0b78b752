// The folder where downloaded and converted models are kept. docs/downloads.md gives its layout.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace shears {

// $SHEARS_CACHE or its default, and then the layout's version. It may not exist yet.
std::filesystem::path cache_folder();

// A file name that stands for `text`: 16 hex digits.
std::string short_hash(const std::string& text);

// Writes a file somewhere under the work folder that it is given, and returns its path.
using Maker = std::function<std::filesystem::path(const std::filesystem::path& work)>;

// Unless `entry`, a path in the cache, exists: runs `make` in a child process, and moves its file
// there in one step. Of several processes one does so while the others wait. After a failure, the
// files in the work folder are kept for the next attempt.
void make_once(const std::filesystem::path& entry, const Maker& make);

// Removes all else from the folder that holds `path`.
void remove_siblings(const std::filesystem::path& path);

}  // namespace shears
