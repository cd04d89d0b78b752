// The layout that products read: weights in panels of 32 interleaved rows, on every ISA.
//
// A vector's lanes are different rows, so no product sums across lanes, and each row adds up its
// columns in the same order however many tokens are multiplied at once.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/weight_types.h"

namespace shears {

inline constexpr size_t kPanelRows = 32;

// The adjacent columns that fill one 32-bit lane of an integer dot product.
inline constexpr size_t kQuad = 4;

// A float panel is [columns][kPanelRows] elements. A quantized one is a row of these, which hold
// each row's block as the file has it, cut into its halves and its quads of other bytes.
template <class Block>
struct PanelBlock {
  // The scale, and the two bytes after it if the rest would not be whole quads. Those are the min,
  // or in iq4_xs the top bits of the groups' scales.
  static constexpr size_t kF16Fields = sizeof(Block) % kQuad == 0 ? 2 : 1;
  static constexpr size_t kQuads = (sizeof(Block) - kF16Fields * sizeof(Half)) / kQuad;
  static constexpr size_t kF16Offset = offsetof(Block, scale);  // At the start or at the end.
  static constexpr size_t kQuadsOffset = kF16Offset == 0 ? kF16Fields * sizeof(Half) : 0;
  static_assert(kF16Fields * sizeof(Half) + kQuads * kQuad == sizeof(Block));

  void put(size_t row, const std::byte* file_block);
  Block get(size_t row) const;

  Half f16_fields[kF16Fields][kPanelRows];
  int32_t quads[kQuads][kPanelRows];
};

// In a file, the fifth bits of a quad's four columns are adjacent. A panel has one in each byte.
template <class Block>
inline constexpr bool kHasFifthBits = requires(Block block) {
  block.fifth_bits;
};

// Which bit of those bytes belongs to a quad.
constexpr int fifth_bit_place(size_t quad) { return static_cast<int>(quad % 2 * 4 + quad / 2); }

// Goes from either order to the other, by exchanging bits 0 and 1 of each bit's place with 3 and 4.
constexpr int32_t reorder_fifth_bits(int32_t bits) {
  const auto exchange = [&](int32_t mask, int distance) {
    const int32_t differing = (bits ^ bits >> distance) & mask;
    bits ^= differing | differing << distance;
  };
  exchange(0x00aa00aa, 7);
  exchange(0x0000cccc, 14);
  return bits;
}

template <class Block>
void PanelBlock<Block>::put(size_t row, const std::byte* file_block) {
  for (size_t i = 0; i < kF16Fields; ++i) {
    std::memcpy(&f16_fields[i][row], file_block + kF16Offset + i * sizeof(Half), sizeof(Half));
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < kQuads; ++i) {
    std::memcpy(&quads[i][row], file_block + kQuadsOffset + i * kQuad, kQuad);
  }
  if constexpr (kHasFifthBits<Block>) quads[0][row] = reorder_fifth_bits(quads[0][row]);
}

template <class Block>
Block PanelBlock<Block>::get(size_t row) const {
  std::array<std::byte, sizeof(Block)> bytes{};
  for (size_t i = 0; i < kF16Fields; ++i) {
    std::memcpy(&bytes[kF16Offset + i * sizeof(Half)], &f16_fields[i][row], sizeof(Half));
  }
  for (size_t i = 0; i < kQuads; ++i) {
    const bool reordered = kHasFifthBits<Block> && i == 0;
    const int32_t quad = reordered ? reorder_fifth_bits(quads[i][row]) : quads[i][row];
    std::memcpy(&bytes[kQuadsOffset + i * kQuad], &quad, kQuad);
  }
  return std::bit_cast<Block>(bytes);
}

constexpr size_t panel_bytes(WeightType type, size_t columns) {
  return kPanelRows * row_bytes(type, columns);
}

enum class PanelUse : uint8_t { soon, later };

// Interleaves up to kPanelRows adjacent rows of a file. Missing rows become zeros. A panel for
// later use is aligned to 16.
void pack_panel(WeightType type, const std::byte* rows, size_t row_count, size_t columns,
                std::byte* panel, PanelUse use = PanelUse::soon);

// Copies one row out of a panel, in the file's layout.
void unpack_row(WeightType type, const std::byte* panel, size_t row, size_t columns,
                std::byte* file_row);

// The values of a row that is in the file's layout, at any alignment.
void decode_row(WeightType type, const std::byte* file_row, size_t columns, float* values);

}  // namespace shears
