#include "kernels/planes.h"

#include <cstdlib>
#include <cstring>

#include "kernels/prefetch.h"

namespace shears {
namespace {

constexpr size_t kQuadsInBlock = kBlockColumns / kQuad;

// The loops over rows compile to vector code.
void split_block(const PanelBlock<BlockQ8>& whole, HighBlock& high, LowBlock& low) {
  HighBlock top{};
  LowBlock bottom{};
  std::memcpy(top.f16_fields, whole.f16_fields, sizeof(top.f16_fields));
#pragma GCC unroll 8
  for (size_t quad = 0; quad < kQuadsInBlock; ++quad) {
    for (size_t row = 0; row < kPanelRows; ++row) {
      const uint32_t bytes = static_cast<uint32_t>(whole.quads[quad][row]) ^ 0x80808080U;
      const auto move = [&](int count, size_t from, size_t to) {
        return static_cast<int32_t>((bytes >> from & ((1U << count) - 1) * 0x01010101U) << to);
      };
      top.quads[0][row] |= move(1, 7, fifth_bit_place(quad));
      top.quads[1 + quad % 4][row] |= move(4, kLowBits, quad / 4 * 4);
      bottom.thirds[row] |= move(1, 2, quad);
      bottom.pairs[quad / 4][row] |= move(2, 0, quad % 4 * 2);
    }
  }
  high = top;
  low = bottom;
}

}  // namespace

// Low bits lie within 3.5 of 3.5. The rest of the radius covers the rounding of both products: in a
// row of n blocks that is under 2^-24 * (n + 4) * 1024 of the same sum of magnitudes.
Slack slack_of(const int8_t* values, float scale) {
  constexpr float kMiddle = 3.5F;
  constexpr float kRounding = 0x1p-4F;
  int sum = 0;
  int magnitudes = 0;
  for (size_t i = 0; i < kBlockColumns; ++i) {
    sum += values[i];
    magnitudes += std::abs(values[i]);
  }
  return {kMiddle * static_cast<float>(sum) * scale,
          (kMiddle + kRounding) * static_cast<float>(magnitudes) * scale};
}

void pack_planes(const std::byte* rows, size_t row_count, size_t columns, Planes planes) {
  const size_t stride = row_bytes(WeightType::q8_0, columns);
  PanelBlock<BlockQ8> whole{};
  for (size_t b = 0; b < columns / kBlockColumns; ++b) {
    prefetch<Fetch::to_read_later, sizeof(whole)>(rows, kPanelRows * stride + b * sizeof(whole));
    for (size_t row = 0; row < row_count; ++row) {
      whole.put(row, rows + row * stride + b * sizeof(BlockQ8));
    }
    split_block(whole, planes.high[b], planes.low[b]);
  }
}

void unpack_row(Planes planes, size_t row, size_t columns, std::byte* file_row) {
  for (size_t b = 0; b < columns / kBlockColumns; ++b) {
    BlockQ8 block{.scale = planes.high[b].f16_fields[0][row], .values = {}};
    for (size_t quad = 0; quad < kQuadsInBlock; ++quad) {
      const auto bytes = join_quad<int32_t>(planes.high[b], planes.low[b], quad,
                                            [&](const int32_t* rows) { return rows[row]; });
      std::memcpy(&block.values[quad * kQuad], &bytes, kQuad);
    }
    std::memcpy(file_row + b * sizeof(block), &block, sizeof(block));
  }
}

}  // namespace shears
