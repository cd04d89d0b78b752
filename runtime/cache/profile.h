// A profile: what each head of one model loses to a small budget and to few bits, and which tokens
// it comes back to. docs/profiles.md describes the file.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "kernels/half.h"
#include "runtime/base/limits.h"
#include "runtime/base/status.h"
#include "runtime/model/model.h"

namespace shears {

inline constexpr size_t kMinBudget = 32;

namespace profile_format {
inline constexpr uint32_t kVersion = 2;
inline constexpr const char* kType = "shears.profile";  // The value of general.type.
inline constexpr const char* kVersionKey = "profile.version";
inline constexpr const char* kFingerprintKey = "profile.fingerprint";
inline constexpr const char* kHorizonsKey = "profile.horizons";
inline constexpr const char* kCurvesPrefix = "eviction.";  // A tensor's name ends in its horizon.
inline constexpr const char* kRounding = "rounding";
// Version 1 lacks the rest.
inline constexpr const char* kSensitivity = "sensitivity";
inline constexpr const char* kSummary = "summary";
inline constexpr const char* kRetention = "retention";
inline constexpr const char* kValueBits = "value_bits";  // It may be left out.
inline constexpr const char* kChecksumKey = "profile.checksum";
}  // namespace profile_format

// A hash of the sizes and the norm weights, which quantization leaves as they are.
uint64_t fingerprint_of(const Model& model);

// How many budgets a curve has: kMinBudget, twice that, and so on, all below the horizon.
constexpr size_t curve_points(size_t horizon) {
  size_t points = 0;
  while (kMinBudget << points < horizon) ++points;
  return points;
}

// A head's guess of the attention that a token will get. Its logarithm is the bias plus the
// products of the other weights with what they are named for.
template <class Number>
struct RetentionOf {
  static constexpr size_t size_for(size_t head_size) { return head_size * 5 / 2 + 3; }

  explicit RetentionOf(std::span<Number> all)
      : keys(all.first((all.size() - 3) * 2 / 5)),
        values(all.subspan(keys.size(), keys.size())),
        key_pairs(all.subspan(2 * keys.size(), keys.size() / 2)),
        value_power(all[all.size() - 3]),
        bias(all.last(2)) {}

  std::span<Number> keys;  // Before RoPE.
  std::span<Number> values;
  std::span<Number> key_pairs;  // The squared length of each RoPE pair,
  Number& value_power;          // and that of the whole value.
  std::span<Number> bias;       // The sum of two, since one bf16 has too few digits.
};

// A table of finite bf16 numbers, with a row for each KV head of each layer.
class HeadTable {
 public:
  HeadTable() = default;
  HeadTable(const std::byte* bytes, size_t columns) : bytes_(bytes), columns_(columns) {}

  size_t columns() const { return columns_; }
  const std::byte* row(size_t head) const { return bytes_ + head * columns_ * sizeof(Bfloat); }
  float at(size_t head, size_t column) const;

 private:
  const std::byte* bytes_ = nullptr;
  size_t columns_ = 0;
};

// A view of a file's bytes, which must outlive it.
class Profile {
 public:
  // The error of each budget, over the second half of a text that is `horizon` tokens long.
  struct Curves {
    // Between the measured budgets too.
    float at(size_t head, float slots) const;

    size_t horizon = 0;
    HeadTable errors;
  };

  // Fails unless `file` is a sound profile of this model.
  static Result<Profile> parse(std::span<const std::byte> file, const Model& model);
  static std::optional<Profile> built_in(const Model& model);

  std::span<const std::byte> file() const { return file_; }
  // Makes it a view of a copy of its file.
  void move_to(std::span<const std::byte> copy);

  size_t heads() const { return heads_; }
  // Those of the shortest horizon that is at least `tokens`, or else of the longest.
  const Curves& curves_for(size_t tokens) const;
  // The error of q4 keys, and of q4 values, with nothing evicted.
  float key_error(size_t head) const { return rounding_.at(head, 0); }
  float value_error(size_t head) const { return rounding_.at(head, 1); }

  // A profile of version 1 has none of the following.
  bool has_retention() const { return retention_.columns() > 0; }
  // The KL that one unit of a head's error in the residual stream causes.
  float sensitivity(size_t head) const { return sensitivity_.at(head, 0); }
  // How much attention its summary gets, against that of a head without a profile.
  float summary_weight(size_t head) const { return summary_.at(head, 0); }
  // How many more bits than usual its coarse values get.
  float extra_value_bits(size_t head) const {
    return value_bits_.columns() > 0 ? value_bits_.at(head, 0) : 0;
  }
  // Its rows are as RetentionOf divides them. A head that is smaller than others uses the start.
  const HeadTable& retention() const { return retention_; }

 private:
  static Result<Profile> parse(std::span<const std::byte> file, const Shape& shape,
                               uint64_t fingerprint);

  std::span<const std::byte> file_;
  size_t heads_ = 0;
  size_t horizons_ = 0;
  std::array<Curves, limits::kHorizons> curves_{};
  HeadTable rounding_;
  HeadTable sensitivity_;
  HeadTable summary_;
  HeadTable retention_;
  HeadTable value_bits_;
};

}  // namespace shears
