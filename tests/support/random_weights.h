// Weights of any type, without a quantizer for it: any bits are a block, given sound scales.
#pragma once

#include <cmath>
#include <cstring>
#include <functional>
#include <vector>

#include "kernels/panels.h"
#include "tests/support/numbers.h"

namespace shears {

// Sets the fields of a quantized block that are Halves.
template <class Block>
void set_f16_fields(Block& block, float scale, float min) {
  block.scale = to_half(scale);
  if constexpr (Block::kCoding.has_min) block.min = to_half(min);
}

inline std::vector<float> decoded(WeightType type, std::span<const std::byte> bytes) {
  std::vector<float> values(bytes.size() / format_of(type).block_bytes *
                            format_of(type).block_columns);
  decode_row(type, bytes.data(), values.size(), values.data());
  return values;
}

// Its values have a mean near zero, and a root mean square of the magnitude of `size`.
template <class Block>
Block random_block(WeightType type, Numbers& numbers, float size) {
  Block block{};
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(&block, 1));
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(numbers.below(256));
  const auto mean = [&](float scale, float min, auto measure) {
    set_f16_fields(block, scale, min);
    float sum = 0;
    for (const float value : decoded(type, bytes)) sum += measure(value);
    return sum / Block::kCoding.columns;
  };
  const std::identity itself;
  const float min = Block::kCoding.has_min ? -mean(1, 0, itself) / mean(0, 1, itself) : 0;
  const float scale = size / std::sqrt(mean(1, min, [](float value) { return value * value; }));
  set_f16_fields(block, scale, scale * min);
  return block;
}

// `count` weights in the file's layout, whose root mean square is about `size`.
inline std::vector<std::byte> random_weights(WeightType type, size_t count, Numbers& numbers,
                                             float size = 1) {
  std::vector<std::byte> bytes(row_bytes(type, count));
  with_block(type, [&]<class Block>(Block block) {
    for (size_t at = 0; at < bytes.size(); at += sizeof(Block)) {
      const float value = numbers.real() * std::sqrt(3.0F) * size;
      if constexpr (std::is_same_v<Block, float>) {
        block = value;
      } else if constexpr (std::is_same_v<Block, Half>) {
        block = to_half(value);
      } else if constexpr (std::is_same_v<Block, Bfloat>) {
        block = to_bfloat(value);
      } else {
        block = random_block<Block>(type, numbers, std::copysign(size, value) + value / 8);
      }
      std::memcpy(&bytes[at], &block, sizeof(Block));
    }
  });
  return bytes;
}

}  // namespace shears
