#include "runtime/cache/profile.h"

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "models/profiles.h"
#include "runtime/base/hash.h"

namespace shears {
namespace {

// Gives the version.
Result<uint64_t> check_identity(const Gguf& gguf, uint64_t fingerprint) {
  const Result<std::string_view> type = gguf.string("general.type");
  if (!type.ok() || *type != profile_format::kType) {
    return fail(Code::bad_file, "this GGUF file is not a profile; shears calibrate makes one");
  }
  SHEARS_LET(version, gguf.integer(profile_format::kVersionKey));
  if (version < 1 || version > profile_format::kVersion) {
    return fail(Code::unsupported,
                "the profile has version %" PRIu64 "; this build reads 1 to %" PRIu32, version,
                profile_format::kVersion);
  }
  SHEARS_LET(found, gguf.integer(profile_format::kFingerprintKey));
  if (found == fingerprint) return version;
  return fail(Code::bad_argument,
              "the profile was made for another model: its fingerprint is %016" PRIx64
              ", and this model's is %016" PRIx64,
              found, fingerprint);
}

// Reads a file's tables, and sums up their bytes for its checksum.
struct TableReader {
  enum class Holds : uint8_t { errors, any_numbers };

  Result<HeadTable> read(const char* name, size_t columns, Holds holds = Holds::errors) {
    SHEARS_LET(tensor, gguf.tensor(name));
    if (tensor.type != WeightType::bf16 || tensor.rows != heads || tensor.columns != columns) {
      return fail(Code::bad_file, "%s is %s [%zu, %zu]; the profile needs bf16 [%zu, %zu]", name,
                  format_of(tensor.type).name, tensor.columns, tensor.rows, columns, heads);
    }
    if ((tensor.bytes.data() - file.data()) % sizeof(Bfloat) != 0) {
      return fail(Code::bad_file, "%s starts at an odd byte of the profile", name);
    }
    const HeadTable table(tensor.bytes.data(), columns);
    for (size_t i = 0; i < heads * columns; ++i) {
      const float number = table.at(0, i);
      if (std::isfinite(number) && (number >= 0 || holds == Holds::any_numbers)) continue;
      return fail(Code::bad_file, "%s holds %g; %s", name, static_cast<double>(number),
                  holds == Holds::errors ? "its numbers must be finite and not negative"
                                         : "its numbers must be finite");
    }
    checksum.add(tensor.bytes);
    return table;
  }

  const Gguf& gguf;
  std::span<const std::byte> file;
  size_t heads;
  Hash checksum{};
};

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

float HeadTable::at(size_t head, size_t column) const {
  Bfloat number{};
  std::memcpy(&number, row(head) + column * sizeof(number), sizeof(number));
  return to_float(number);
}

// It follows a power law from one point to the next, and below the first.
float Profile::Curves::at(size_t head, float slots) const {
  constexpr float kNothing = 1e-30F;
  const size_t last = errors.columns() - 1;
  const auto start = static_cast<float>(kMinBudget << last);
  if (slots >= start || last == 0) {
    // Toward the horizon, fewer queries miss anything, and each misses less.
    const auto end = static_cast<float>(horizon);
    const float left = std::max(end - slots, 0.0F) / (end - start);
    return errors.at(head, last) * left * left;
  }
  const float place = std::max(std::log2(slots / kMinBudget), -1.0F);
  const size_t point = std::min(static_cast<size_t>(std::max(place, 0.0F)), last - 1);
  const float first = std::log2(errors.at(head, point) + kNothing);
  const float next = std::log2(errors.at(head, point + 1) + kNothing);
  return std::exp2(std::min(first + (next - first) * (place - static_cast<float>(point)), 100.0F));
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
  SHEARS_LET(version, check_identity(gguf, fingerprint));
  SHEARS_LET(horizons, gguf.integers(profile_format::kHorizonsKey));
  if (horizons.size() == 0 || horizons.size() > limits::kHorizons) {
    return fail(Code::bad_file, "the profile has %zu horizons; it must have from 1 to %zu",
                horizons.size(), limits::kHorizons);
  }

  Profile profile;
  profile.file_ = file;
  profile.heads_ = shape.all_kv_heads();
  TableReader tables{gguf, file, profile.heads_};
  for (size_t last = kMinBudget; profile.horizons_ < horizons.size(); ++profile.horizons_) {
    const int32_t stated = horizons[profile.horizons_];
    const auto horizon = static_cast<size_t>(std::max(stated, 0));
    if (horizon <= last || horizon > limits::kReach) {
      return fail(Code::bad_file,
                  "a horizon in the profile is %" PRId32 "; it must be above %zu and at most %zu",
                  stated, last, limits::kReach);
    }
    std::array<char, 32> name{};
    std::snprintf(name.data(), name.size(), "%s%zu", profile_format::kCurvesPrefix, horizon);
    SHEARS_LET(errors, tables.read(name.data(), curve_points(horizon)));
    profile.curves_[profile.horizons_] = {horizon, errors};
    last = horizon;
  }
  SHEARS_LET(rounding, tables.read(profile_format::kRounding, 2));
  profile.rounding_ = rounding;
  if (version == 1) return profile;

  SHEARS_LET(sensitivity, tables.read(profile_format::kSensitivity, 1));
  SHEARS_LET(summary, tables.read(profile_format::kSummary, 1));
  SHEARS_LET(retention,
             tables.read(profile_format::kRetention, RetentionOf<Bfloat>::size_for(shape.head_size),
                         TableReader::Holds::any_numbers));
  profile.sensitivity_ = sensitivity;
  profile.summary_ = summary;
  profile.retention_ = retention;
  if (gguf.tensor(profile_format::kValueBits).ok()) {
    SHEARS_LET(bits, tables.read(profile_format::kValueBits, 1, TableReader::Holds::any_numbers));
    profile.value_bits_ = bits;
  }
  SHEARS_LET(checksum, gguf.integer(profile_format::kChecksumKey));
  if (checksum == tables.checksum.value()) return profile;
  return fail(Code::bad_file, "the profile is damaged: its checksum does not match");
}

void Profile::move_to(std::span<const std::byte> copy) {
  const auto move = [&](HeadTable& table) {
    if (table.columns() > 0) table = {&copy[table.row(0) - file_.data()], table.columns()};
  };
  for (Curves& curves : curves_) move(curves.errors);
  for (HeadTable* table : {&rounding_, &sensitivity_, &summary_, &retention_, &value_bits_}) {
    move(*table);
  }
  file_ = copy;
}

const Profile::Curves& Profile::curves_for(size_t tokens) const {
  size_t index = 0;
  while (index + 1 < horizons_ && curves_[index].horizon < tokens) ++index;
  return curves_[index];
}

}  // namespace shears
