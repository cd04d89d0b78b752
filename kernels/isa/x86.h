// What the x86 ISAs share.
#pragma once

#include <cstddef>
#include <type_traits>

namespace shears {
namespace {

// Has a running sum computed where it is written. Left alone, GCC regroups a tile's integer
// additions by sum, which keeps every step's weights alive and spills them.
template <class Vector>
Vector in_order(Vector sum) {
  asm volatile("" : "+v"(sum));
  return sum;
}

// Without VNNI, bytes are multiplied into 16-bit sums of pairs, which saturate, and one side must
// be unsigned. The ISA's Bytes has those operations.
template <class Bytes>
struct PairwiseDot {
  using Sum = typename Bytes::Vector;
  struct Weights {
    Sum first, second;
  };
  static constexpr int kBias = 0;

  static Sum zero() { return Sum{}; }
  static Weights prepare(Sum first, Sum second) { return {first, second}; }
  static Sum pairs(const Weights& weights, Sum first, Sum second) {
    return Bytes::add_words(Bytes::multiply(weights.first, first),
                            Bytes::multiply(weights.second, second));
  }
};

// Half a block of nibble products fits in 16 bits, so sums widen only once.
template <class Bytes>
struct NibbleDot : PairwiseDot<Bytes> {
  using Sum = typename Bytes::Vector;

  static Sum add(Sum sum, const auto& weights, Sum first, Sum second) {
    return in_order(Bytes::add_words(sum, NibbleDot::pairs(weights, first, second)));
  }
  static Sum total(Sum sum) { return Bytes::widen_pairs(sum); }
};

// Four products with codes of up to six bits fit in 16 bits.
template <class Bytes>
struct SixBitDot : PairwiseDot<Bytes> {
  using Sum = typename Bytes::Vector;

  static Sum add(Sum sum, const auto& weights, Sum first, Sum second) {
    return in_order(Bytes::add(sum, Bytes::widen_pairs(SixBitDot::pairs(weights, first, second))));
  }
  static Sum total(Sum sum) { return sum; }
};

// Signed weights would saturate if they were biased to 255. So the product takes their magnitudes,
// and the activations take their signs.
template <class Bytes>
struct ByteDot {
  using Sum = typename Bytes::Vector;
  using Weights = typename Bytes::Signed;
  static constexpr int kBias = 0;

  static Sum zero() { return Sum{}; }
  static Weights prepare(Sum first, Sum second) { return Weights::of(first, second); }
  static Sum add(Sum sum, const Weights& weights, Sum first, Sum second) {
    return in_order(Bytes::add(sum, Bytes::add(Bytes::widen_pairs(weights.multiply(0, first)),
                                               Bytes::widen_pairs(weights.multiply(1, second)))));
  }
  static Sum total(Sum sum) { return sum; }
};

template <class Bytes, int Bits>
using DotWithoutVnni =
    std::conditional_t<Bits == 4, NibbleDot<Bytes>,
                       std::conditional_t<Bits <= 6, SixBitDot<Bytes>, ByteDot<Bytes>>>;

}  // namespace
}  // namespace shears
