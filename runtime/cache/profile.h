// A profile: what each head of one model loses to a small budget, and to few bits.
// docs/profiles.md describes the file.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "runtime/base/limits.h"
#include "runtime/base/status.h"
#include "runtime/model/model.h"

namespace shears {

inline constexpr size_t kMinBudget = 32;

namespace profile_format {
inline constexpr uint32_t kVersion = 1;
inline constexpr const char* kType = "shears.profile";  // The value of general.type.
inline constexpr const char* kVersionKey = "profile.version";
inline constexpr const char* kFingerprintKey = "profile.fingerprint";
inline constexpr const char* kHorizonsKey = "profile.horizons";
inline constexpr const char* kCurvesPrefix = "eviction.";  // A tensor's name ends in its horizon.
inline constexpr const char* kRounding = "rounding";
}  // namespace profile_format

// A hash of the sizes and the norm weights, which quantization leaves as they are.
uint64_t fingerprint_of(const Model& model);

// How many budgets a curve has: kMinBudget, twice that, and so on, all below the horizon.
constexpr size_t curve_points(size_t horizon) {
  size_t points = 0;
  while (kMinBudget << points < horizon) ++points;
  return points;
}

// A table of errors, with a row for each KV head of each layer. All are finite and not negative.
class HeadErrors {
 public:
  HeadErrors() = default;
  explicit HeadErrors(const Tensor& tensor) : bytes_(tensor.bytes), columns_(tensor.columns) {}

  size_t columns() const { return columns_; }
  float at(size_t head, size_t column) const;

 private:
  std::span<const std::byte> bytes_;
  size_t columns_ = 0;
};

// A view of a file's bytes, which must outlive it.
class Profile {
 public:
  // The error of each budget, over the second half of a text that is `horizon` tokens long.
  struct Curves {
    size_t horizon = 0;
    HeadErrors errors;
  };

  // Fails unless `file` is a sound profile of this model.
  static Result<Profile> parse(std::span<const std::byte> file, const Model& model);
  static std::optional<Profile> built_in(const Model& model);

  size_t heads() const { return heads_; }
  // Those of the shortest horizon that is at least `tokens`, or else of the longest.
  const Curves& curves_for(size_t tokens) const;
  // The error of q4 keys, and of q4 values, with nothing evicted.
  float key_error(size_t head) const { return rounding_.at(head, 0); }
  float value_error(size_t head) const { return rounding_.at(head, 1); }

 private:
  static Result<Profile> parse(std::span<const std::byte> file, const Shape& shape,
                               uint64_t fingerprint);

  size_t heads_ = 0;
  size_t horizons_ = 0;
  std::array<Curves, limits::kHorizons> curves_{};
  HeadErrors rounding_;
};

}  // namespace shears
