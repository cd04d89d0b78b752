// A q8_0 panel cut into two planes, so that reading two thirds of it bounds its products.
//
// A weight of q is 8 * high + low. The high plane is a q5_0 panel with the same scales, whose
// weights are from -16 to 15. The low plane has the other three bits, from 0 to 7. Together they
// take the bytes of the panel.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/panels.h"

namespace shears {

struct InputBlock;

inline constexpr WeightType kHighPlane = WeightType::q5_0;
inline constexpr int kLowBits = 3;
using HighBlock = PanelBlock<BlockQ5>;

// In each byte, quad q has its bits 0 and 1 at bit 2 * (q % 4) of pairs[q / 4], and its bit 2 at
// bit q of thirds.
struct LowBlock {
  int32_t pairs[2][kPanelRows];
  int32_t thirds[kPanelRows];
};
static_assert(sizeof(HighBlock) + sizeof(LowBlock) == sizeof(PanelBlock<BlockQ8>));

// Each has a block for every 32 columns.
struct Planes {
  HighBlock* high;
  LowBlock* low;
};

// One quad of a q8_0 block from its planes. `load` gives the Words of some rows from an array of
// all.
template <class Words, class Load>
Words join_quad(const HighBlock& high, const LowBlock& low, size_t quad, Load load) {
  const auto move = [&](const int32_t* rows, int count, size_t from, size_t to) {
    const Words bytes = load(rows);
    const Words moved =
        from > to ? bytes >> static_cast<int>(from - to) : bytes << static_cast<int>(to - from);
    return moved & Words(static_cast<int32_t>(((1U << count) - 1) * 0x01010101U << to));
  };
  // The fifth bit has a zero point to undo.
  return (move(high.quads[0], 1, fifth_bit_place(quad), 7) ^
          Words(static_cast<int32_t>(0x80808080U))) |
         move(high.quads[1 + quad % 4], 4, quad / 4 * 4, kLowBits) | move(low.thirds, 1, quad, 2) |
         move(low.pairs[quad / 4], 2, quad % 4 * 2, 0);
}

// Wider rows could round by more than a Slack allows for.
inline constexpr size_t kMaxPlaneColumns = 1 << 14;

// Low bits lie within 3.5 of 3.5. So with one block of input they add to a product at most
// scale * centre + |scale| * radius, with the scale of the row's block.
struct Slack {
  float centre;
  float radius;
};
// The share of a radius that is for the rounding of both products. In a row of n blocks that is
// under 2^-24 * (n + 4) * 1024 of the sum of the input's magnitudes.
inline constexpr float kRoundingShare = 0.018F;

// Fills in a Slack for each block of an input, and gives its length.
float find_slacks(const InputBlock* input, size_t columns, Slack* slacks);

// As pack_panel and unpack_row do for q8_0. The first gives the greatest length of any row's
// scaled low bits less 3.5. That times the input's length also bounds what they add.
float pack_planes(const std::byte* rows, size_t row_count, size_t columns, Planes planes);
void unpack_row(Planes planes, size_t row, size_t columns, std::byte* file_row);

}  // namespace shears
