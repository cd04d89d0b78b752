// The blocks of quantized weights as GGUF files store them, and what each stands for.
//
// A block's columns fall into groups, and column i of group g is
//
//   scale_of(block, g) * (block.code(i) - zero) + min_of(block, g)
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/half.h"

namespace shears {

// The columns that share a scale in activations, and in most quantized weights.
inline constexpr size_t kBlockColumns = 32;
// The columns of a block of the K types and iq4_xs, whose groups' scales are themselves quantized.
inline constexpr size_t kLongBlockColumns = 256;

struct Coding {
  int bits;  // Codes of 8 bits are signed, and the others are not.
  int zero = 0;
  bool has_min = false;
  size_t columns = kBlockColumns;
  size_t group = kBlockColumns;
};

// Runs of Run bytes each hold 8 / Bits runs of fields: the first in their lowest bits, and so on.
template <size_t Bits, size_t Run>
constexpr int field(const uint8_t* bytes, size_t index) {
  constexpr size_t kFields = 8 / Bits;
  const int byte = bytes[index / (Run * kFields) * Run + index % Run];
  return byte >> (index / Run % kFields * Bits) & ((1 << Bits) - 1);
}

struct BlockQ8 {
  static constexpr Coding kCoding{.bits = 8};
  constexpr int code(size_t i) const { return values[i]; }

  Half scale;
  int8_t values[32];
};

struct BlockQ4 {
  static constexpr Coding kCoding{.bits = 4, .zero = 8};
  constexpr int code(size_t i) const { return field<4, 16>(nibbles, i); }

  Half scale;
  uint8_t nibbles[16];
};

struct BlockQ4_1 {
  static constexpr Coding kCoding{.bits = 4, .has_min = true};
  constexpr int code(size_t i) const { return field<4, 16>(nibbles, i); }

  Half scale;
  Half min;
  uint8_t nibbles[16];
};

struct BlockQ5 {
  static constexpr Coding kCoding{.bits = 5, .zero = 16};
  constexpr int code(size_t i) const {
    return field<4, 16>(nibbles, i) | field<1, 1>(fifth_bits, i) << 4;
  }

  Half scale;
  uint8_t fifth_bits[4];
  uint8_t nibbles[16];
};

struct BlockQ5_1 {
  static constexpr Coding kCoding{.bits = 5, .has_min = true};
  constexpr int code(size_t i) const {
    return field<4, 16>(nibbles, i) | field<1, 1>(fifth_bits, i) << 4;
  }

  Half scale;
  Half min;
  uint8_t fifth_bits[4];
  uint8_t nibbles[16];
};

// A nibble chooses one of sixteen unevenly spaced codes.
struct BlockLevels {
  static constexpr Coding kCoding{.bits = 8};
  static constexpr int8_t kLevels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};
  constexpr int code(size_t i) const { return kLevels[field<4, 16>(nibbles, i)]; }

  Half scale;
  uint8_t nibbles[16];
};

// Sixteen numbers of six bits: eight for the groups' scales, and eight for their least values. The
// first four of each have a byte to themselves, and the last four keep their top bits in those.
struct GroupFactors {
  constexpr int scale(size_t group) const { return get(0, group); }
  constexpr int min(size_t group) const { return get(1, group); }
  constexpr int get(size_t kind, size_t group) const {
    const int shared = bytes[kind * 4 + group % 4];
    return group < 4 ? shared & 63
                     : field<4, 4>(bytes + 8, kind * 4 + group % 4) | shared >> 6 << 4;
  }

  uint8_t bytes[12];
};

struct BlockQ4K {
  static constexpr Coding kCoding{.bits = 4, .has_min = true, .columns = kLongBlockColumns};
  constexpr int code(size_t i) const { return field<4, 32>(nibbles, i); }

  Half scale;
  Half min;
  GroupFactors factors;
  uint8_t nibbles[128];
};

struct BlockQ5K {
  static constexpr Coding kCoding{.bits = 5, .has_min = true, .columns = kLongBlockColumns};
  constexpr int code(size_t i) const {
    return field<4, 32>(nibbles, i) | field<1, 32>(top_bits, i) << 4;
  }

  Half scale;
  Half min;
  GroupFactors factors;
  uint8_t top_bits[32];
  uint8_t nibbles[128];
};

struct BlockQ6K {
  static constexpr Coding kCoding{.bits = 6, .zero = 32, .columns = kLongBlockColumns, .group = 16};
  constexpr int code(size_t i) const {
    return field<4, 64>(nibbles, i) | field<2, 32>(top_bits, i) << 4;
  }

  uint8_t nibbles[128];
  uint8_t top_bits[64];
  int8_t group_scales[16];
  Half scale;
};

struct BlockQ2K {
  static constexpr Coding kCoding{
      .bits = 2, .has_min = true, .columns = kLongBlockColumns, .group = 16};
  constexpr int code(size_t i) const { return field<2, 32>(low_bits, i); }

  uint8_t group_factors[16];  // Each group's scale in the low nibble, and its min in the high.
  uint8_t low_bits[64];
  Half scale;
  Half min;
};

// In q3_K and iq4_xs, a group's scale is a number of six bits minus this.
inline constexpr int kGroupScaleZero = 32;

struct BlockQ3K {
  static constexpr Coding kCoding{.bits = 3, .zero = 4, .columns = kLongBlockColumns, .group = 16};
  constexpr int code(size_t i) const {
    return field<2, 32>(low_bits, i) | field<1, 32>(top_bits, i) << 2;
  }

  uint8_t top_bits[32];
  uint8_t low_bits[64];
  uint8_t scale_nibbles[8];
  uint8_t scale_top_bits[4];
  Half scale;
};

// Each group has the codes of a BlockLevels.
struct BlockIQ4XS {
  static constexpr Coding kCoding{.bits = 8, .columns = kLongBlockColumns};
  constexpr int code(size_t i) const { return BlockLevels::kLevels[field<4, 16>(nibbles, i)]; }

  Half scale;
  uint8_t scale_top_bits[2];
  uint8_t scale_nibbles[4];
  uint8_t nibbles[128];
};

template <class Block>
inline constexpr bool kHasFactors = requires(Block block) {
  block.factors;
};

template <class Block>
constexpr float scale_of(const Block& block, size_t group) {
  const float scale = to_float(block.scale);
  if constexpr (kHasFactors<Block>) return scale * static_cast<float>(block.factors.scale(group));
  return scale;
}

constexpr float scale_of(const BlockQ6K& block, size_t group) {
  return to_float(block.scale) * static_cast<float>(block.group_scales[group]);
}

constexpr float scale_of(const BlockQ2K& block, size_t group) {
  return to_float(block.scale) * static_cast<float>(field<4, 1>(block.group_factors, 2 * group));
}

constexpr float scale_of(const BlockQ3K& block, size_t group) {
  const int factor =
      field<4, 8>(block.scale_nibbles, group) | field<2, 4>(block.scale_top_bits, group) << 4;
  return to_float(block.scale) * static_cast<float>(factor - kGroupScaleZero);
}

constexpr float scale_of(const BlockIQ4XS& block, size_t group) {
  const int factor =
      field<4, 1>(block.scale_nibbles, group) | field<2, 1>(block.scale_top_bits, group) << 4;
  return to_float(block.scale) * static_cast<float>(factor - kGroupScaleZero);
}

template <class Block>
constexpr float min_of(const Block& block, size_t group) {
  if constexpr (kHasFactors<Block>) {
    return -to_float(block.min) * static_cast<float>(block.factors.min(group));
  } else if constexpr (Block::kCoding.has_min) {
    return to_float(block.min);
  } else {
    return 0;
  }
}

constexpr float min_of(const BlockQ2K& block, size_t group) {
  return -to_float(block.min) * static_cast<float>(field<4, 1>(block.group_factors, 2 * group + 1));
}

}  // namespace shears
