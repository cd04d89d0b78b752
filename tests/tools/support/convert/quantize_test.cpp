#include "tools/support/convert/quantize.h"

#include <doctest/doctest.h>

#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "kernels/panels.h"

namespace shears {
namespace {

std::vector<uint8_t> encoded(WeightType type, const std::vector<float>& values) {
  std::vector<uint8_t> bytes(row_bytes(type, values.size()));
  encode_row(type, values, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::vector<float> round_trip(WeightType type, std::vector<float> values) {
  const std::vector<uint8_t> bytes = encoded(type, values);
  decode_row(type, std::as_bytes(std::span(bytes)).data(), values.size(), values.data());
  return values;
}

TEST_CASE("a q8_0 block is a half scale and 32 values, with ties rounded away from zero") {
  std::vector<float> values = {-254, 1, -1, 0.99999994F, 5};
  values.resize(32);
  std::vector<uint8_t> expected = {0x00, 0x40, 0x81, 1, 0xff, 0, 3};
  expected.resize(34);
  CHECK(encoded(WeightType::q8_0, values) == expected);
}

TEST_CASE("a q4_0 block puts its extreme value on -8, and its second half in the high nibbles") {
  std::vector<float> values(32);
  values[0] = 8;
  values[1] = -8;
  values[16] = 3;
  std::vector<uint8_t> expected = {0x00, 0xbc, 0x50, 0x8f};
  expected.resize(18, 0x88);
  CHECK(encoded(WeightType::q4_0, values) == expected);
}

TEST_CASE("a type that has no encoder is refused, not written as zeros") {
  CHECK_THROWS_WITH(encoded(WeightType::q5_0, std::vector<float>(32)), "cannot write q5_0");
}

TEST_CASE("each type keeps a row within its precision") {
  // Indexed by WeightType, for values up to 1. The far end of q4_0 is a whole step off.
  constexpr float kErrors[kEncodableFormats.size()] = {0, 0x1p-12F, 0x1p-9F, 0.6F / 127, 1.01F / 8};
  std::mt19937 random(1);
  std::vector<float> values(960);
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
  for (size_t type = 0; type < kEncodableFormats.size(); ++type) {
    CAPTURE(type);
    const std::vector<float> back = round_trip(static_cast<WeightType>(type), values);
    for (size_t i = 0; i < values.size(); ++i)
      CHECK(std::abs(back[i] - values[i]) <= kErrors[type]);
  }
}

TEST_CASE("a block of zeros or subnormals is zero, and one that is not finite stays so") {
  for (const WeightType type : {WeightType::q8_0, WeightType::q4_0}) {
    std::vector<float> values(4 * kBlockColumns);
    values[kBlockColumns] = 1e-40F;
    values[2 * kBlockColumns + 5] = std::nanf("");
    values[3 * kBlockColumns + 5] = std::numeric_limits<float>::infinity();
    const std::vector<float> back = round_trip(type, values);
    for (size_t i = 0; i < back.size(); ++i) {
      CHECK((i < 2 * kBlockColumns ? back[i] == 0 : std::isnan(back[i])));
    }
  }
}

}  // namespace
}  // namespace shears
