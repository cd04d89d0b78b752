// Coarse keys and values: codes of 3 to 6 bits, laid out for the integer dot products.
//
// A code of b bits stands for (code - 2^(b-1) + 1/2) times its vector's scale. A tile of 16 slots
// is one *square* of 16 x 16 codes for each 16 channels. A product adds down a square's columns,
// which are slots for keys and channels for values, and reads four codes of a column at once.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "kernels/slot_types.h"

namespace shears {

inline constexpr size_t kMinCodeBits = 3;
inline constexpr size_t kMaxCodeBits = 6;
inline constexpr size_t kCodeWidths = kMaxCodeBits - kMinCodeBits + 1;

// A positive number from 2^-20 to nearly 2^12: the exponent and first three mantissa bits of a
// float.
enum class Minifloat : int8_t {};
inline constexpr int kMinifloatShift = 20;
inline constexpr int32_t kMinifloatBias = (127 - 4) << 3;

constexpr float to_float(Minifloat value) {
  return std::bit_cast<float>((static_cast<int32_t>(value) + kMinifloatBias) << kMinifloatShift);
}

// The nearest. NaN gives the greatest.
constexpr Minifloat to_minifloat(float value) {
  const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
  const auto code =
      static_cast<int32_t>((magnitude + (1U << (kMinifloatShift - 1))) >> kMinifloatShift) -
      kMinifloatBias;
  return static_cast<Minifloat>(code < INT8_MIN ? INT8_MIN : code > INT8_MAX ? INT8_MAX : code);
}

// A tile has a plane for the 4 or 2 highest bits of its codes, and then one for any 2 or 1 more. A
// plane is lines of [column][4] bytes. Quad q of square s is field 4 s + q of those bytes, and
// fields fill each line from its lowest bits up.
struct CodePlane {
  static constexpr size_t kLineBytes = 4 * kTileSlots;

  static constexpr CodePlane high(size_t bits) { return {bits < 4 ? 2U : 4U}; }
  static constexpr CodePlane low(size_t bits) { return {bits - high(bits).bits}; }

  constexpr size_t bytes(size_t head_size) const {
    return (head_size / 4 * bits + 7) / 8 * kLineBytes;
  }
  constexpr size_t line(size_t field) const { return field * bits / 8 * kLineBytes; }
  constexpr int shift(size_t field) const { return static_cast<int>(field * bits % 8); }
  constexpr int mask() const { return (1 << bits) - 1; }

  size_t bits;
};

constexpr size_t code_tile_bytes(size_t head_size, size_t bits) {
  return CodePlane::high(bits).bytes(head_size) + CodePlane::low(bits).bytes(head_size);
}

// The coarse keys of a head, or its coarse values.
struct CodeMatrix {
  enum class Holds : uint8_t { keys, values };

  // `codes` has one byte for each channel.
  void put(size_t slot, const uint8_t* codes) const;
  void get(size_t slot, uint8_t* codes) const;

  // Quantizes so that, on average, the dot product with the vector itself is unchanged.
  void write(size_t slot, const float* vector) const;
  void read(size_t slot, float* vector) const;

  std::byte* tiles;
  Minifloat* scales;  // [slot]
  size_t head_size;
  size_t bits;
  Holds holds;
};

// The numbers that `size` codes stand for.
void decode_codes(const uint8_t* codes, size_t size, size_t bits, Minifloat scale, float* vector);

}  // namespace shears
