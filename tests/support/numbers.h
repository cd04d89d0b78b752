// What numeric tests are made of: seeded numbers that are the same on every platform, random
// weights, guarded arrays, and ways to compare results.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <random>
#include <span>
#include <vector>

#include "kernels/panels.h"
#include "runtime/base/checked.h"
#include "runtime/base/system/pages.h"
#include "runtime/text/token.h"

namespace shears {

class Numbers {
 public:
  explicit Numbers(size_t seed) : bits_(static_cast<uint32_t>(seed)) {}

  size_t below(size_t bound) { return bits_() % bound; }
  // From -1 to 1.
  float real() { return static_cast<float>(below(1 << 24)) * 0x1p-23F - 1; }

  std::vector<float> reals(size_t count, float scale = 1) {
    std::vector<float> values(count);
    for (float& value : values) value = real() * scale;
    return values;
  }
  std::vector<Token> tokens(size_t count, size_t vocabulary) {
    std::vector<Token> values(count);
    for (Token& value : values) value = static_cast<Token>(below(vocabulary));
    return values;
  }

 private:
  std::mt19937 bits_;
};

// The greatest difference, over the greatest expected magnitude. Infinite if any value is not
// finite.
template <class Actual, class Expected>
double relative_error(const Actual& actual, const Expected& expected) {
  if (actual.size() != expected.size() || expected.empty()) return INFINITY;
  double difference = 0;
  double magnitude = 1e-30;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!std::isfinite(actual[i]) || !std::isfinite(expected[i])) return INFINITY;
    difference = std::max(difference, std::abs(double{actual[i]} - expected[i]));
    magnitude = std::max(magnitude, std::abs(double{expected[i]}));
  }
  return difference / magnitude;
}

inline bool same_bits(std::span<const float> a, std::span<const float> b) {
  return !a.empty() && std::ranges::equal(std::as_bytes(a), std::as_bytes(b));
}

// Weights of any type, without a quantizer for it: any bits are a block, given sound scales.

// Sets the fields of a quantized block that are f16.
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

// Arrays that end at a page with no access, so that a kernel which runs past one crashes.

// Its start is only as aligned as its size makes it.
template <class T>
class Guarded {
 public:
  explicit Guarded(size_t size)
      : open_bytes_(divide_up(size * sizeof(T), page_bytes()) * page_bytes()),
        block_(std::move(*Block::take(open_bytes_ + page_bytes()))),
        elements_(reinterpret_cast<T*>(&block_.bytes()[open_bytes_]) - size, size) {
    mprotect(&block_.bytes()[open_bytes_], page_bytes(), PROT_NONE);
  }
  explicit Guarded(const std::vector<T>& values) : Guarded(values.size()) {
    std::ranges::copy(values, elements_.begin());
  }

  T* data() const { return elements_.data(); }
  T& operator[](size_t index) const { return elements_[index]; }
  std::vector<T> copy() const { return {elements_.begin(), elements_.end()}; }

 private:
  size_t open_bytes_;
  Block block_;
  std::span<T> elements_;
};

}  // namespace shears
