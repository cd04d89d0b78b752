// The two 16-bit floats, and their conversions to and from float, rounding to nearest even.
#pragma once

#include <bit>
#include <cstdint>

namespace shears {

// Distinct types, so that overloads can tell them apart.
enum class Half : uint16_t {};
enum class Bfloat : uint16_t {};

constexpr float to_float(float value) { return value; }

constexpr float to_float(Bfloat value) {
  return std::bit_cast<float>(static_cast<uint32_t>(value) << 16);
}

constexpr float to_float(Half value) {
  const auto bits = static_cast<uint32_t>(value);
  const uint32_t sign = (bits & 0x8000) << 16;
  const uint32_t magnitude = bits & 0x7fff;
  if (magnitude < 0x400) {
    const float subnormal = static_cast<float>(magnitude) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }
  const uint32_t exponent_shift = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  return std::bit_cast<float>(sign | ((magnitude << 13) + (exponent_shift << 23)));
}

constexpr Bfloat to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffff) > 0x7f800000) return static_cast<Bfloat>(bits >> 16 | 0x40);  // NaN
  return static_cast<Bfloat>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

constexpr Half to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16 & 0x8000;
  const uint32_t magnitude = bits & 0x7fffffff;
  if (magnitude > 0x7f800000) return static_cast<Half>(sign | 0x7e00);   // NaN
  if (magnitude >= 0x47800000) return static_cast<Half>(sign | 0x7c00);  // 65,536 and up
  if (magnitude < 0x38800000) {
    // The last bit of 0.5 is worth 2^-24, so adding it rounds to a subnormal half.
    const auto sum = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F);
    return static_cast<Half>(sign | (sum - std::bit_cast<uint32_t>(0.5F)));
  }
  const uint32_t rounded = magnitude + 0xfff + (magnitude >> 13 & 1);
  return static_cast<Half>(sign | (rounded - ((127 - 15) << 23)) >> 13);
}

}  // namespace shears
