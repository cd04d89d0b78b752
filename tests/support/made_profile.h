// Profiles whose errors are made up.
#pragma once

#include <vector>

#include "runtime/cache/profile.h"
#include "tools/support/convert/profile_file.h"
#include "tools/support/program/failure.h"

namespace shears {

// Head h loses `needs[h]` squared over its slots, so the best shares are as the needs are.
inline ProfileData made_errors(const std::vector<float>& needs,
                               std::initializer_list<size_t> horizons) {
  ProfileData data{.curves = {}, .rounding = ErrorTable(needs.size(), {0, 0})};
  for (const size_t horizon : horizons) {
    for (const float need : needs) {
      std::vector<float>& row = data.curves[horizon].emplace_back();
      for (size_t i = 0; i < curve_points(horizon); ++i) {
        row.push_back(need * need / static_cast<float>(kMinBudget << i));
      }
    }
  }
  return data;
}

struct MadeProfile {
  MadeProfile(const Model& model, const ProfileData& data)
      : file(profile_file(model, data)), profile(unwrap(Profile::parse(file, model))) {}

  std::vector<std::byte> file;
  Profile profile;
};

}  // namespace shears
