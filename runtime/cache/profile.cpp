#include "runtime/cache/profile.h"

#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "kernels/half.h"
#include "models/profiles.h"
#include "runtime/base/hash.h"

namespace shears {
namespace {

Status check_identity(const Gguf& gguf, uint64_t fingerprint) {
  const Result<std::string_view> type = gguf.string("general.type");
  if (!type.ok() || *type != profile_format::kType) {
    return fail(Code::bad_file, "this GGUF file is not a profile; shears calibrate makes one");
  }
  SHEARS_LET(version, gguf.integer(profile_format::kVersionKey));
  if (version != profile_format::kVersion) {
    return fail(Code::unsupported, "the profile has version %" PRIu64 "; this build reads %" PRIu32,
                version, profile_format::kVersion);
  }
  SHEARS_LET(found, gguf.integer(profile_format::kFingerprintKey));
  if (found == fingerprint) return {};
  return fail(Code::bad_argument,
              "the profile is of another model: its fingerprint is %016" PRIx64
              ", and this model's is %016" PRIx64,
              found, fingerprint);
}

Result<HeadErrors> read_errors(const Gguf& gguf, const char* name, size_t heads, size_t columns) {
  SHEARS_LET(tensor, gguf.tensor(name));
  if (tensor.type != WeightType::bf16 || tensor.rows != heads || tensor.columns != columns) {
    return fail(Code::bad_file, "%s is %s [%zu, %zu]; the profile needs bf16 [%zu, %zu]", name,
                format_of(tensor.type).name, tensor.columns, tensor.rows, columns, heads);
  }
  const HeadErrors errors(tensor);
  for (size_t i = 0; i < heads * columns; ++i) {
    const float error = errors.at(i / columns, i % columns);
    if (!std::isfinite(error) || error < 0) {
      return fail(Code::bad_file, "%s holds %g; an error is finite and not negative", name,
                  static_cast<double>(error));
    }
  }
  return errors;
}

}  // namespace

uint64_t fingerprint_of(const Model& model) {
  const Shape& shape = model.shape();
  Hash hash;
  for (const size_t size : {shape.layers, shape.width, shape.feed_forward, shape.heads,
                            shape.kv_heads, shape.head_size}) {
    hash.add(size);
  }
  for (size_t layer = 0; layer < shape.layers; ++layer) {
    hash.add(model.tensor(Role::attention_norm, layer).bytes);
  }
  return hash.value();
}

float HeadErrors::at(size_t head, size_t column) const {
  Bfloat error{};
  std::memcpy(&error, &bytes_[(head * columns_ + column) * sizeof(error)], sizeof(error));
  return to_float(error);
}

Result<Profile> Profile::parse(std::span<const std::byte> file, const Model& model) {
  return parse(file, model.shape(), fingerprint_of(model));
}

std::optional<Profile> Profile::built_in(const Model& model) {
  const uint64_t fingerprint = fingerprint_of(model);
  for (const std::span<const unsigned char> file : built_in_profiles()) {
    const Result<Profile> profile = parse(std::as_bytes(file), model.shape(), fingerprint);
    if (profile.ok()) return *profile;
  }
  return std::nullopt;
}

Result<Profile> Profile::parse(std::span<const std::byte> file, const Shape& shape,
                               uint64_t fingerprint) {
  if (file.size() < 4 || std::memcmp(file.data(), "GGUF", 4) != 0) {
    return fail(Code::bad_file, "this is not a profile; shears calibrate makes one");
  }
  SHEARS_LET(gguf, Gguf::parse(file));
  SHEARS_TRY(check_identity(gguf, fingerprint));
  SHEARS_LET(horizons, gguf.integers(profile_format::kHorizonsKey));
  if (horizons.size() == 0 || horizons.size() > limits::kHorizons) {
    return fail(Code::bad_file, "the profile has %zu horizons; it must have from 1 to %zu",
                horizons.size(), limits::kHorizons);
  }

  Profile profile;
  profile.heads_ = shape.all_kv_heads();
  for (size_t last = kMinBudget; profile.horizons_ < horizons.size(); ++profile.horizons_) {
    const int32_t stated = horizons[profile.horizons_];
    const auto horizon = static_cast<size_t>(std::max(stated, 0));
    if (horizon <= last || horizon > limits::kReach) {
      return fail(Code::bad_file, "a horizon is %" PRId32 "; it must be above %zu and at most %zu",
                  stated, last, limits::kReach);
    }
    std::array<char, 32> name{};
    std::snprintf(name.data(), name.size(), "%s%zu", profile_format::kCurvesPrefix, horizon);
    SHEARS_LET(errors, read_errors(gguf, name.data(), profile.heads_, curve_points(horizon)));
    profile.curves_[profile.horizons_] = {horizon, errors};
    last = horizon;
  }
  SHEARS_LET(rounding, read_errors(gguf, profile_format::kRounding, profile.heads_, 2));
  profile.rounding_ = rounding;
  return profile;
}

const Profile::Curves& Profile::curves_for(size_t tokens) const {
  size_t index = 0;
  while (index + 1 < horizons_ && curves_[index].horizon < tokens) ++index;
  return curves_[index];
}

}  // namespace shears
