// What the x86 ISAs share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/simd/common.h"

namespace shears {
namespace {

// Has a running sum computed where it is written. Left alone, GCC regroups a tile's integer
// additions by sum, which keeps every step's weights alive and spills them.
template <class Vector>
Vector in_order(Vector sum) {
  asm volatile("" : "+v"(sum));
  return sum;
}

// x86 multiplies unsigned codes, which keep their zero point, by a quad that is in every lane.
template <class Bytes>
struct UnsignedDot {
  using Sum = typename Bytes::Vector;
  struct Input {
    Input(const int8_t* step, const int8_t* /*next*/)
        : first(broadcast(step)), second(broadcast(step + 4)) {}
    Sum first, second;
  };
  static constexpr size_t kTokens = 1;
  static constexpr size_t kSumSteps = 4;
  static constexpr simd::TileShape kTile = Bytes::kTile;

  static constexpr int excess(int zero) { return zero; }
  static Sum zero() { return Sum{}; }
  static Sum broadcast(const int8_t* quad) {
    int32_t bytes = 0;
    std::memcpy(&bytes, quad, sizeof(bytes));
    return Bytes::broadcast(bytes);
  }
};

// Without VNNI, bytes are multiplied into 16-bit sums of pairs, which saturate, and one side must
// be unsigned. The ISA's Bytes has those operations.
template <class Bytes>
struct PairwiseDot : UnsignedDot<Bytes> {
  using Sum = typename Bytes::Vector;
  struct Weights {
    Sum first, second;
  };

  static Weights prepare(Sum first, Sum second, int /*zero*/) { return {first, second}; }
  static Sum pairs(const Weights& weights, const auto& input) {
    return Bytes::add_words(Bytes::multiply(weights.first, input.first),
                            Bytes::multiply(weights.second, input.second));
  }
};

// Sixteen products with codes of four bits fit in 16 bits, and eight with codes of five.
template <class Bytes, size_t Steps>
struct NarrowDot : PairwiseDot<Bytes> {
  using Sum = typename Bytes::Vector;
  static constexpr size_t kSumSteps = Steps;

  static Sum add(Sum sum, const auto& weights, const auto& input) {
    return in_order(Bytes::add_words(sum, NarrowDot::pairs(weights, input)));
  }
  static Sum total(Sum sum, size_t /*token*/) { return Bytes::widen_pairs(sum); }
};

// Four products with codes of up to six bits fit in 16 bits.
template <class Bytes>
struct SixBitDot : PairwiseDot<Bytes> {
  using Sum = typename Bytes::Vector;

  static Sum add(Sum sum, const auto& weights, const auto& input) {
    return in_order(Bytes::add(sum, Bytes::widen_pairs(SixBitDot::pairs(weights, input))));
  }
  static Sum total(Sum sum, size_t /*token*/) { return sum; }
};

// Signed weights would saturate if they were biased to 255. So the product takes their magnitudes,
// and the activations take their signs.
template <class Bytes>
struct ByteDot : UnsignedDot<Bytes> {
  using Sum = typename Bytes::Vector;
  using Weights = typename Bytes::Signed;
  static constexpr simd::TileShape kTile = Weights::kTile;

  static Weights prepare(Sum first, Sum second, int /*zero*/) { return Weights::of(first, second); }
  static Sum add(Sum sum, const Weights& weights, const auto& input) {
    return in_order(
        Bytes::add(sum, Bytes::add(Bytes::widen_pairs(weights.multiply(0, input.first)),
                                   Bytes::widen_pairs(weights.multiply(1, input.second)))));
  }
  static Sum total(Sum sum, size_t /*token*/) { return sum; }
};

template <class Bytes, int Bits>
using DotWithoutVnni =
    std::conditional_t<Bits <= 5, NarrowDot<Bytes, Bits <= 4 ? 4 : 2>,
                       std::conditional_t<Bits <= 6, SixBitDot<Bytes>, ByteDot<Bytes>>>;

// vpdpbusd adds the products of a quad at once, but it too needs unsigned weights. Flipping the top
// bit of a signed byte adds 128.
template <class Bytes, int Bias>
struct BiasedDot : UnsignedDot<Bytes> {
  using Sum = typename Bytes::Vector;
  struct Weights {
    Sum first, second;
  };

  static constexpr int excess(int zero) { return zero + Bias; }
  static Weights prepare(Sum first, Sum second, int /*zero*/) {
    const Sum flip = Bytes::broadcast(static_cast<int32_t>(Bias * 0x01010101U));
    return {first ^ flip, second ^ flip};
  }
  static Sum add(Sum sum, const Weights& weights, const auto& input) {
    sum = Bytes::add_quads(sum, weights.first, input.first);
    return in_order(Bytes::add_quads(sum, weights.second, input.second));
  }
  static Sum total(Sum sum, size_t /*token*/) { return sum; }
};

template <class Bytes, int Bits>
using DotWithVnni = BiasedDot<Bytes, Bits == 8 ? 128 : 0>;

}  // namespace
}  // namespace shears
