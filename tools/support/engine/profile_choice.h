// Which profile --profile means for a model, and where calibrated ones are kept.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "runtime/base/mapped_file.h"
#include "runtime/cache/budget.h"

namespace shears {

// Where `calibrate` leaves a model's profile, and `auto` looks first. Nothing if there is no cache.
std::optional<std::filesystem::path> cached_profile_path(const Model& model);

class ProfileChoice {
 public:
  // auto, uniform, late or a path.
  explicit ProfileChoice(std::string name = "auto") : name_(std::move(name)) {}

  // Sets how the cache's heads share. A profile stays valid while this or a copy of it exists.
  void apply(const Model& model, CacheOptions& cache) const;
  // Whether a profile was wanted for this cache, and there is none.
  bool missed(const CacheOptions& cache) const { return wants_own(cache) && !cache.profile; }

 private:
  bool wants_own(const CacheOptions& cache) const {
    return name_ == "auto" && cache.policy == policies().data();
  }
  Profile read(const std::string& path, const Model& model) const;

  std::string name_;
  std::shared_ptr<MappedFile> file_ = std::make_shared<MappedFile>();
};

}  // namespace shears
