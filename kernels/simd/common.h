// What the vector kernels share. Each is written once, as a template over an ISA, which supplies:
//
//   Floats, Ints                 xsimd batches of 4, 8 or 16 lanes
//   load, store                  conversions between Floats and the narrow element types
//   load_bytes(bytes)            each byte as a signed lane of Ints
//   fma(a, b, c)                 a * b + c, fused (xsimd 8 does not fuse it on AVX-512)
//   fold(floats, op)             op over all lanes, in every lane
//   swap_pairs(floats)           lane i becomes lane i ^ 1
//   pick(bits, yes, no)          lane i from `yes` where bit i is set
//   look_up(table, indices)      each byte, from 0 to 15, replaced by that one of 16
//   kFloatTile, kCodeTile        the register tiles of products with floats, and with coarse slots
//   kVectorsForOne, ...ForFew    the vectors of quantized rows that so many tokens take at once
//   Dot<Bits>                    the integer dot product for such codes (see block_product.h)
//
// Where they are faster, it may add:
//
//   load_bytes(tile, vector)     the same for one vector of 16 bytes, which share their load
//   shift_bytes_down(ints, bits) each byte shifted by itself
//   have_ready(value)            a barrier that orders instructions, for cores that do not
//   kNibbleCodeTile              another tile for coarse slots of four bits
//
// The ISA is a type in an unnamed namespace, which makes every instantiation local to its file.
// Kernels are flattened so that no shared inline function, xsimd's included, is emitted with one
// ISA's instructions for the linker to hand to another.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <xsimd/xsimd.hpp>

#include "kernels/kernels.h"
#include "kernels/prefetch.h"

#define SHEARS_KERNEL [[gnu::flatten]]
#define SHEARS_UNROLL _Pragma("GCC unroll 32")

namespace shears::simd {

template <class Isa>
using Floats = typename Isa::Floats;
template <class Isa>
using Ints = typename Isa::Ints;
template <class Isa>
inline constexpr size_t kLanes = Isa::Floats::size;

template <class Isa, class Element>
Floats<Isa> load(const Element* from) {
  if constexpr (std::is_same_v<Element, float>) {
    return Floats<Isa>::load_unaligned(from);
  } else if constexpr (std::is_same_v<Element, int8_t>) {
    return xsimd::to_float(Isa::load_bytes(from));
  } else {
    return Isa::load(from);
  }
}

template <class Isa>
Floats<Isa> lane_sum(Floats<Isa> values) {
  return Isa::fold(values, [](auto a, auto b) { return a + b; });
}

template <class Isa>
Floats<Isa> lane_max(Floats<Isa> values) {
  return Isa::fold(values, [](auto a, auto b) { return xsimd::max(a, b); });
}

template <class Isa>
int32_t lane_or(Ints<Isa> values) {
  int32_t all = 0;
  for (size_t lane = 0; lane < kLanes<Isa>; ++lane) all |= values.get(lane);
  return all;
}

// e^x to within a few units in the last place, for x from -87 to 88. It leaves out xsimd::exp's
// care for the rest of the range, which softmax has no use for.
template <class Isa>
Floats<Isa> exp(Floats<Isa> x) {
  using F = Floats<Isa>;
  // x = n ln 2 + r. Adding kShift rounds to n, and leaves the exponent of 2^n in the low bits.
  constexpr float kShift = 0x1.8p23F + 127;
  const F shifted = Isa::fma(x, F(1.44269504F), F(kShift));
  const F n = shifted - F(kShift);
  const F r = Isa::fma(n, F(2.12194440e-4F), Isa::fma(n, F(-0.693359375F), x));
  constexpr float kTaylor[] = {1 / 120.0F, 1 / 24.0F, 1 / 6.0F, 1 / 2.0F, 1, 1};
  F series(1 / 720.0F);
  SHEARS_UNROLL
  for (const float coefficient : kTaylor) series = Isa::fma(series, r, F(coefficient));
  return series * std::bit_cast<F>(std::bit_cast<Ints<Isa>>(shifted) << 23);
}

// Unlike min and max, this keeps NaN on every ISA.
template <class Isa>
Floats<Isa> clamp(Floats<Isa> values, float min, float max) {
  const Floats<Isa> low(min);
  const Floats<Isa> high(max);
  return xsimd::select(values > high, high, xsimd::select(values < low, low, values));
}

// In every lane. It may pass over NaN.
template <class Isa>
Floats<Isa> greatest_magnitude(const float* values, size_t size) {
  Floats<Isa> greatest(kMinMagnitude);
  for (size_t i = 0; i < size; i += kLanes<Isa>) {
    greatest = xsimd::max(greatest, xsimd::abs(load<Isa>(values + i)));
  }
  return lane_max<Isa>(greatest);
}

// A core that runs instructions in order stalls on one that needs the result of the last.
template <class Isa>
inline constexpr bool kRunsInOrder = requires {
  Isa::have_ready(0.0F);
};

// There this has all of `values` computed here, so that a tile takes each kind of instruction in
// turn.
template <class Isa, class Value, size_t Size>
void have_ready(const Value (&values)[Size]) {
  if constexpr (kRunsInOrder<Isa>) {
    SHEARS_UNROLL
    for (const Value& value : values) Isa::have_ready(value);
  }
}

// A register tile holds the sums of up to `rows` rows, in up to `sums` vectors in all.
struct TileShape {
  size_t rows;
  size_t sums;
};

// The vectors across a tile of `rows` rows: a power of two, up to `max`.
constexpr size_t tile_vectors(TileShape shape, size_t rows, size_t max) {
  size_t vectors = 1;
  while (2 * vectors <= max && 2 * vectors * rows <= shape.sums) vectors *= 2;
  return vectors;
}

// Covers [first, end) with pieces of Size, then of half that, and so on, by calling
// `visit.operator()<piece size>(start)`. Its length is a multiple of Unit.
template <size_t Size, size_t Unit = 1, class Visit>
void for_each_piece(size_t first, size_t end, Visit visit) {
  for (; first + Size <= end; first += Size) visit.template operator()<Size>(first);
  if constexpr (Size > Unit) for_each_piece<(Size + 1) / 2, Unit>(first, end, visit);
}

}  // namespace shears::simd
