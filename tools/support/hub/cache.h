// The folder where downloaded and converted models are kept. docs/downloads.md gives its layout.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace shears {

// $SHEARS_CACHE or its default, and then the layout's version. It may not exist yet.
std::filesystem::path cache_folder();
void make_cache_folder();
// The folder in it for unfinished downloads and conversions.
inline std::filesystem::path work_folder() { return cache_folder() / "work"; }

// A file name that stands for `text`: 16 hex digits.
std::string short_hash(const std::string& text);
// The folder in the cache for all that was converted from a local one.
std::filesystem::path conversions_of(const std::filesystem::path& folder);

// Returns what `work` returns, but does it in a process of its own. Its exceptions come back as
// Failure or Interrupted. It is interrupted when this process is, and dies if this process does.
//
// A command may promise a bound on its resident memory, and a download and conversion would leave
// megabytes behind that no free() returns: the code of TLS, and a resolver thread's stack and heap.
std::string run_in_child(const std::function<std::string()>& work);

// Writes a file with the name of each entry, and returns their folder: `work`, or one under it.
using Maker = std::function<std::filesystem::path(const std::filesystem::path& work)>;

// Unless all the `entries`, which are paths in the cache, exist: runs `make`, and moves each of its
// files there in one step. Of several processes one does so while the others wait. After a failure,
// the files in the work folder are kept for the next attempt.
void make_once(const std::vector<std::filesystem::path>& entries, const Maker& make);

// The size of the files under `folder`, which may not exist. No link is followed.
uint64_t bytes_under(const std::filesystem::path& folder);

// Removes all else from the folder that holds `path`.
void remove_siblings(const std::filesystem::path& path);

}  // namespace shears
