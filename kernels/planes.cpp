#include "kernels/planes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "kernels/kernels.h"
#include "kernels/prefetch.h"
#include "kernels/streaming.h"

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
  store_past_the_cache(high, top);
  store_past_the_cache(low, bottom);
}

void add_squares(const PanelBlock<BlockQ8>& whole, std::array<float, kPanelRows>& squares) {
  std::array<uint16_t, kPanelRows * kQuad> sums{};  // Of twice the distances.
  for (const auto& quads : whole.quads) {
    const auto bytes = std::bit_cast<std::array<uint8_t, kPanelRows * kQuad>>(quads);
    for (size_t i = 0; i < bytes.size(); ++i) {
      const auto twice = static_cast<int16_t>(2 * (bytes[i] & 7) - 7);
      sums[i] = static_cast<uint16_t>(sums[i] + twice * twice);
    }
  }
  for (size_t row = 0; row < kPanelRows; ++row) {
    const float scale = to_float(whole.f16_fields[0][row]) / 2;
    const uint16_t* own = &sums[row * kQuad];
    squares[row] += scale * scale * static_cast<float>(own[0] + own[1] + own[2] + own[3]);
  }
}

}  // namespace

float find_slacks(const InputBlock* input, size_t columns, Slack* slacks) {
  constexpr float kMiddle = 3.5F;
  double length = 0;
  for (size_t b = 0; b < columns / kBlockColumns; ++b) {
    int magnitudes = 0;
    int squares = 0;
    for (const int8_t value : input[b].values) {
      magnitudes += std::abs(value);
      squares += value * value;
    }
    const float scale = input[b].scale;
    slacks[b] = {kMiddle * input[b].sum,
                 kMiddle / (1 - kRoundingShare) * static_cast<float>(magnitudes) * scale};
    length += double{scale} * scale * squares;
  }
  return static_cast<float>(std::sqrt(length));
}

float pack_planes(const std::byte* rows, size_t row_count, size_t columns, Planes planes) {
  constexpr float kRounding = 1.0001F;
  const size_t stride = row_bytes(WeightType::q8_0, columns);
  PanelBlock<BlockQ8> whole{};
  std::array<float, kPanelRows> squares{};
  for (size_t b = 0; b < columns / kBlockColumns; ++b) {
    prefetch<Fetch::to_read_later, sizeof(whole)>(rows, kPanelRows * stride + b * sizeof(whole));
    for (size_t row = 0; row < row_count; ++row) {
      whole.put(row, rows + row * stride + b * sizeof(BlockQ8));
    }
    split_block(whole, planes.high[b], planes.low[b]);
    add_squares(whole, squares);
  }
  return kRounding * std::sqrt(std::ranges::max(squares));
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
