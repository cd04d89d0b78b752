// How the keys and values of a KV head are stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/half.h"

namespace shears {

enum class SlotType : uint8_t { f32, f16, q8, q6, q4 };
inline constexpr size_t kSlotTypes = 5;

struct SlotFormat {
  const char* name;
  size_t bits;     // For one channel.
  bool quantized;  // Whether each vector has a scale.
};

// Indexed by SlotType.
inline constexpr SlotFormat kSlotFormats[kSlotTypes] = {
    {"f32", 32, false}, {"f16", 16, false}, {"q8", 8, true}, {"q6", 6, true}, {"q4", 4, true},
};

constexpr const SlotFormat& format_of(SlotType type) {
  return kSlotFormats[static_cast<size_t>(type)];
}

// Slots come in tiles, so that one vector scores many keys. A mask has one bit for each slot.
inline constexpr size_t kTileSlots = 16;
using TileMask = uint16_t;

inline constexpr size_t kMaxHeadSize = 512;

// The most slots that one call of an attention kernel covers, and the stride of its score rows.
inline constexpr size_t kBlockSlots = 128;
inline constexpr size_t kBlockTiles = kBlockSlots / kTileSlots;

// Both are matrices whose rows a product adds up: keys are [tile][channel][kTileSlots] elements,
// and values are [slot][channel].
struct SlotVectors {
  std::byte* elements;
  Bfloat* scales;  // [slot], for a quantized type. Unlike a Half, it has a float's range.
  size_t head_size;
};

// The greatest magnitudes that a write stores. An f16 channel beyond its own is clamped.
inline constexpr float kLargestHalf = 65504;
inline constexpr float kLargestInt8 = 127;

// An element of fewer than eight bits: a signed code that stands for code + 1/2, so that the levels
// lie evenly about zero. Neighbouring rows share bytes, which leaves a vector's lanes in place.
// Four rows take two rows of nibbles, for the codes' high bits, and then for Packed<6> one more.
template <size_t Bits>
struct Packed {
  static constexpr size_t kLowBits = Bits - 4;
  static constexpr float kLimit = 1 << (Bits - 1);  // Codes run from -kLimit to kLimit - 1.

  static constexpr size_t high_row(size_t row) { return row / 4 * (Bits / 2) + row / 2 % 2; }
  static constexpr size_t low_row(size_t row) { return row / 4 * (Bits / 2) + 2; }
  static constexpr int high_shift(size_t row) { return static_cast<int>(row % 2 * 4); }
  static constexpr int low_shift(size_t row) { return static_cast<int>(row % 4 * 2); }

  // `column` is an element of the matrix's first row, and a row has `width` of them.
  static void put(Packed* column, size_t width, size_t row, int code) {
    column[high_row(row) * width].set(15, high_shift(row), code >> kLowBits);
    if constexpr (kLowBits > 0) column[low_row(row) * width].set(3, low_shift(row), code);
  }
  static int get(const Packed* column, size_t width, size_t row) {
    const int nibble = column[high_row(row) * width].byte >> high_shift(row) & 15;
    const int high = nibble < 8 ? nibble : nibble - 16;
    if constexpr (kLowBits == 0) return high;
    return high * 4 + (column[low_row(row) * width].byte >> low_shift(row) & 3);
  }
  void set(int mask, int shift, int bits) {
    byte = static_cast<uint8_t>((byte & ~(mask << shift)) | (bits & mask) << shift);
  }

  uint8_t byte;
};

template <class Element>
inline constexpr bool kIsPacked = std::is_class_v<Element>;
template <class Element>
inline constexpr bool kHasScale = kIsPacked<Element> || std::is_same_v<Element, int8_t>;

// What a vector's greatest magnitude is in units of its scale.
template <class Element>
inline constexpr float kFullScale = kLargestInt8;
template <size_t Bits>
inline constexpr float kFullScale<Packed<Bits>> = Packed<Bits>::kLimit;

}  // namespace shears
