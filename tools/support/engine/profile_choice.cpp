#include "tools/support/engine/profile_choice.h"

#include <cinttypes>
#include <cstdio>

#include "tools/support/hub/cache.h"
#include "tools/support/program/failure.h"

namespace shears {

std::optional<std::filesystem::path> cached_profile_path(const Model& model) {
  std::array<char, 32> name{};
  std::snprintf(name.data(), name.size(), "%016" PRIx64 ".profile", fingerprint_of(model));
  try {
    return cache_folder() / "profiles" / name.data();
  } catch (const Failure&) {
    return std::nullopt;  // A device may have no home folder.
  }
}

void ProfileChoice::apply(const Model& model, CacheOptions& cache) const {
  cache.late = name_ == "late";
  cache.profile.reset();
  if (wants_own(cache)) {
    const std::optional<std::filesystem::path> path = cached_profile_path(model);
    std::error_code absent;
    cache.profile = path && exists(*path, absent) ? read(*path, model) : Profile::built_in(model);
  } else if (name_ != "auto" && name_ != "uniform" && name_ != "late") {
    cache.profile = read(name_, model);
  }
}

Profile ProfileChoice::read(const std::string& path, const Model& model) const {
  try {
    if (file_->bytes().empty()) *file_ = unwrap(MappedFile::open(path.c_str()));
    return unwrap(Profile::parse(file_->bytes(), model));
  } catch (const Failure& failure) {
    throw Failure("the profile " + path + ": " + failure.what() +
                  (name_ == "auto" ? "\nDelete it, or run shears calibrate again." : ""));
  }
}

}  // namespace shears
