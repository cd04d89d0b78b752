#include "runtime/cache/profile.h"

#include <doctest/doctest.h>

#include <cmath>

#include "models/profiles.h"
#include "runtime/cache/budget.h"
#include "tests/support/mentions.h"
#include "tests/support/tiny_model.h"

namespace shears {
namespace {

uint64_t fingerprint(const TinyOptions& options) {
  const std::vector<std::byte> file = TinyModel(options).bytes();
  return fingerprint_of(unwrap(Model::view(file)));
}

struct Profiled {
  void check_refuses(const std::vector<std::byte>& bytes, const std::string& reason) const {
    check_mentions(Profile::parse(bytes, model).status().message(), reason);
  }

  std::vector<std::byte> file = TinyModel().bytes();
  Model model = unwrap(Model::view(file));
  ProfileData data = made_errors({1, 2, 4, 8}, {64, 256});
};

TEST_CASE("a fingerprint survives quantization, and tells models apart") {
  CHECK(fingerprint({.type = WeightType::q4_0}) == fingerprint({}));
  CHECK(fingerprint({.seed = 2}) != fingerprint({}));
}

TEST_CASE_FIXTURE(Profiled, "a profile gives back what was written") {
  data.rounding[2] = {0.5F, 3};
  const MadeProfile made(model, data);
  CHECK(made.profile.curves_for(64).horizon == 64);
  CHECK(made.profile.curves_for(65).horizon == 256);
  CHECK(made.profile.curves_for(9999).errors.at(3, 2) == 0.5F);
  CHECK(made.profile.key_error(2) == 0.5F);
  CHECK(made.profile.value_error(2) == 3);
  CHECK_FALSE(Profile::built_in(model));
}

TEST_CASE_FIXTURE(Profiled, "a file of version 1, as calibrate first wrote it, opens whole") {
  const MappedFile stored = unwrap(MappedFile::open(SHEARS_FIXTURES "/tiny-v1.profile"));
  const Profile profile = unwrap(Profile::parse(stored.bytes(), model));
  CHECK(profile.curves_for(256).horizon == 256);
  CHECK(profile.curves_for(256).errors.at(0, 0) == 0x1.02p+1F);
  CHECK(profile.curves_for(256).errors.at(3, 2) == 0x1.20p-5F);
  CHECK(profile.key_error(1) == 0x1.2ap-8F);
  CHECK(profile.value_error(2) == 0x1.96p-13F);
}

TEST_CASE_FIXTURE(Profiled, "what is not this model's profile is refused by name") {
  check_refuses({}, "not a profile");
  check_refuses(file, "not a profile");
  const std::vector<std::byte> other = TinyModel({.seed = 2}).bytes();
  check_refuses(profile_file(unwrap(Model::view(other)), data), "another model");

  std::vector<std::byte> newer = profile_file(model, data);
  const auto name =
      std::as_bytes(std::span<const char>(std::string_view(profile_format::kVersionKey)));
  const auto found = std::search(newer.begin(), newer.end(), name.begin(), name.end());
  std::span(found, newer.end())[name.size() + sizeof(uint32_t)] = std::byte{3};
  check_refuses(newer, "version 3");

  for (const float bad : {-1.0F, NAN, INFINITY}) {
    ProfileData damaged = data;
    damaged.curves[256][1][1] = bad;
    check_refuses(profile_file(model, damaged), "eviction.256 holds");
  }
  data.rounding.pop_back();
  check_refuses(profile_file(model, data), "rounding is bf16 [2, 3]");
}

TEST_CASE_FIXTURE(Profiled,
                  "a profile cut or changed at any byte is refused, or gives a sound budget") {
  const std::vector<std::byte> whole = profile_file(model, data);
  size_t accepted = 0;
  for (size_t i = 0; i < 3 * whole.size(); ++i) {
    std::vector<std::byte> damaged = whole;
    if (i % 3 == 0) {
      damaged.resize(i / 3);
    } else {
      damaged[i / 3] = i % 3 == 1 ? std::byte{0x7e} : std::byte{0};
    }
    const Result<Profile> profile = Profile::parse(damaged, model);
    if (!profile.ok()) continue;
    ++accepted;
    const Budget budget = unwrap(Budget::split(model.shape(), {.budget = 64, .profile = *profile}));
    CHECK(budget.mean_slots() <= 64);
    CHECK(budget.lossless_tokens() >= kMinBudget);
  }
  CHECK(accepted > 0);
}

TEST_CASE_FIXTURE(Profiled,
                  "version 2 has the learned tables, and no byte of any can change unseen") {
  data = with_retention(data, kTinyShape.head_size);
  CHECK(MadeProfile(model, data).profile.extra_value_bits(1) == 0);
  data.value_bits = {{0}, {2}, {0}, {0}};
  const MadeProfile made(model, data);
  REQUIRE(made.profile.has_retention());
  CHECK(made.profile.extra_value_bits(1) == 2);
  CHECK(made.profile.summary_weight(2) == 2);
  CHECK(made.profile.retention().at(3, 7) == data.retention[3][7]);
  CHECK_FALSE(MadeProfile(model, made_errors({1, 2, 4, 8}, {64})).profile.has_retention());

  const Gguf gguf = unwrap(Gguf::parse(made.file));
  for (const char* name :
       {"eviction.64", "rounding", "sensitivity", "summary", "retention", "value_bits"}) {
    const std::span<const std::byte> table = unwrap(gguf.tensor(name)).bytes;
    for (size_t i = 0; i < table.size(); i += 2) {
      std::vector<std::byte> damaged = made.file;
      damaged[&table[i] - made.file.data()] ^= std::byte{1};
      check_refuses(damaged, "the profile is damaged");
    }
  }
  data.retention[1][5] = NAN;
  check_refuses(profile_file(model, data), "retention holds nan");
}

TEST_CASE_FIXTURE(Profiled, "a curve is followed between its points, and ends at its horizon") {
  const MadeProfile made(model, data);
  const Profile::Curves& curves = made.profile.curves_for(256);
  for (const float slots : {20.0F, 32.0F, 50.0F, 100.0F, 128.0F}) {
    CHECK(curves.at(3, slots) == doctest::Approx(64 / slots));
  }
  CHECK(curves.at(3, 192) == doctest::Approx(0.125));
  CHECK(curves.at(3, 300) == 0);
}

TEST_CASE("the built-in profiles are of this version, and of different models") {
  std::vector<uint64_t> fingerprints;
  for (const std::span<const unsigned char> bytes : built_in_profiles()) {
    const Gguf gguf = unwrap(Gguf::parse(std::as_bytes(bytes)));
    CHECK(*gguf.integer(profile_format::kVersionKey) == profile_format::kVersion);
    CHECK(std::ranges::count(fingerprints, *gguf.integer(profile_format::kFingerprintKey)) == 0);
    fingerprints.push_back(*gguf.integer(profile_format::kFingerprintKey));
  }
  CHECK(fingerprints.size() == 5);
}

}  // namespace
}  // namespace shears
