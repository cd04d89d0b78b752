// Writes a profile, in the format that runtime/cache/profile.h reads.
#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "runtime/model/model.h"

namespace shears {

using ErrorTable = std::vector<std::vector<float>>;  // A row for each KV head of each layer.

struct ProfileData {
  std::map<size_t, ErrorTable> curves;  // By horizon. A row has curve_points(horizon) errors.
  ErrorTable rounding;                  // A row has that of q4 keys, and that of q4 values.
  // Without these three, the file is of version 1.
  ErrorTable sensitivity{};  // A row has one number.
  ErrorTable summary{};      // The same.
  ErrorTable retention{};    // A row is as RetentionOf divides it.
  ErrorTable value_bits{};   // A row has one number. It is empty if all would be zero.
};

std::vector<std::byte> profile_file(const Model& model, const ProfileData& data);

}  // namespace shears
