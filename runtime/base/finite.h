// Tells whether numbers hold NaN or infinity.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace shears {

// By the bits, and with no early exit, so that it compiles to vector code.
template <class Bits>
bool all_finite(const void* numbers, size_t count, Bits exponent) {
  Bits others = 0;
  for (size_t i = 0; i < count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, static_cast<const std::byte*>(numbers) + i * sizeof(Bits), sizeof(Bits));
    others |= static_cast<Bits>((bits & exponent) == exponent);
  }
  return others == 0;
}

inline constexpr uint32_t kF32Exponent = 0x7f800000;
inline constexpr uint16_t kF16Exponent = 0x7c00;
inline constexpr uint16_t kBf16Exponent = 0x7f80;

inline bool all_finite(std::span<const float> numbers) {
  return all_finite(numbers.data(), numbers.size(), kF32Exponent);
}

}  // namespace shears
