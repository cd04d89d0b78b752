#include "tools/support/convert/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <string>

#include "kernels/half.h"

namespace shears {
namespace {

constexpr size_t kHalfBlock = kBlockColumns / 2;

// The first value of the largest magnitude, with its sign; NaN if any is not finite.
float extreme_of(const float* values) {
  float extreme = 0;
  for (size_t i = 0; i < kBlockColumns; ++i) {
    if (!std::isfinite(values[i])) return std::numeric_limits<float>::quiet_NaN();
    if (std::abs(values[i]) > std::abs(extreme)) extreme = values[i];
  }
  return extreme;
}

// `value` in units of `scale`, or 0 if the scale has no finite inverse.
float steps(float value, float scale) { return std::isnormal(scale) ? value * (1 / scale) : 0; }

// As std::lround, without a library call for each weight. The addend is the float below 0.5.
int8_t round_away(float value) {
  return static_cast<int8_t>(value + std::copysign(0x1.fffffep-2F, value));
}

void encode(const float* values, float& block) { block = *values; }
void encode(const float* values, Half& block) { block = to_half(*values); }
void encode(const float* values, Bfloat& block) { block = to_bfloat(*values); }

void encode(const float* values, BlockQ8& block) {
  const float scale = std::abs(extreme_of(values)) / 127;
  block.scale = to_half(scale);
  for (size_t i = 0; i < kBlockColumns; ++i) {
    block.values[i] = round_away(steps(values[i], scale));
  }
}

// The levels run from -8 to 7, so the scale's sign is chosen to put the extreme value on -8.
void encode(const float* values, BlockQ4& block) {
  const float scale = extreme_of(values) / -8;
  block.scale = to_half(scale);
  const auto nibble = [&](size_t i) {
    return std::min(static_cast<int>(steps(values[i], scale) + 8.5F), 15);
  };
  for (size_t i = 0; i < kHalfBlock; ++i) {
    block.nibbles[i] = static_cast<uint8_t>(nibble(i) | nibble(i + kHalfBlock) << 4);
  }
}

}  // namespace

void encode_row(WeightType type, std::span<const float> values, std::span<std::byte> bytes) {
  const size_t columns = format_of(type).block_columns;
  with_block(type, [&](auto block) {
    if constexpr (requires { encode(values.data(), block); }) {
      for (size_t i = 0; i < values.size() / columns; ++i) {
        encode(&values[i * columns], block);
        std::memcpy(&bytes[i * sizeof(block)], &block, sizeof(block));
      }
    } else {
      throw std::invalid_argument(std::string("cannot write ") + format_of(type).name);
    }
  });
}

}  // namespace shears
