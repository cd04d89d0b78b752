// Writing keys and values, and the two products of attention that read them where they lie.
#pragma once

#include "kernels/half.h"
#include "kernels/simd/common.h"
#include "kernels/simd/float_product.h"

namespace shears::simd {

// A block's slots and a head's channels are both multiples of this many vectors.
template <class Isa>
inline constexpr size_t kTileVectors = kTileSlots / kLanes<Isa>;

// The bits of the masks that belong to the vector at `slot`, lowest first.
template <class Isa>
unsigned lane_bits(const TileMask* masks, size_t slot) {
  return masks[slot / kTileSlots] >> (slot % kTileSlots);
}

// A matrix of keys or of values, or a part of one that starts at a row that is a multiple of four.
template <class Isa, class Element>
struct Elements {
  // Packed codes are read into a lane's highest bits, which gives them their sign.
  static constexpr float kUnit = kIsPacked<Element> ? kFullScale<Element> * 0x1p-31F : 1;

  Elements from(size_t row, size_t column) const {
    if constexpr (kIsPacked<Element>) row = Element::high_row(row);
    return {first + row * width + column, width};
  }

  // In units of kUnit times the scale.
  Floats<Isa> read(size_t row, size_t column) const {
    if constexpr (kIsPacked<Element>) {
      const auto bits = [&](size_t at, int shift, uint32_t mask) {
        return (Isa::load_bytes(first + at * width + column) << shift) &
               Ints<Isa>(static_cast<int32_t>(mask));
      };
      Ints<Isa> code = bits(Element::high_row(row), 28 - Element::high_shift(row), 15U << 28);
      if constexpr (Element::kLowBits > 0) {
        code |= bits(Element::low_row(row), 26 - Element::low_shift(row), 3U << 26);
      }
      return xsimd::to_float(code | Ints<Isa>(1 << (27 - Element::kLowBits)));
    } else {
      return load<Isa>(first + row * width + column);
    }
  }

  // The same for a vector of the kTileSlots columns from the first, which share some of the work.
  Floats<Isa> read_in_tile(size_t row, size_t vector) const {
    if constexpr (std::is_same_v<Element, int8_t> && requires { Isa::load_bytes(first, vector); }) {
      return xsimd::to_float(Isa::load_bytes(first + row * width, vector));
    } else {
      return read(row, vector * kLanes<Isa>);
    }
  }

  template <class Narrow>
  void write(size_t row, size_t column, Narrow value) const {
    if constexpr (kIsPacked<Element>) {
      Element::put(first + column, width, row, value);
    } else {
      first[row * width + column] = value;
    }
  }

  Element* first;
  size_t width;
};

// [channel][slot], from `slot` to the end of its tile.
template <class Isa, class Element>
Elements<Isa, Element> keys_from(const SlotVectors& keys, size_t slot) {
  const Elements<Isa, Element> all{reinterpret_cast<Element*>(keys.elements), kTileSlots};
  return all.from(slot / kTileSlots * keys.head_size, slot % kTileSlots);
}

// [slot][channel]
template <class Isa, class Element>
Elements<Isa, Element> all_values(const SlotVectors& values) {
  return {reinterpret_cast<Element*>(values.elements), values.head_size};
}

// What turns the elements of the vector of slots at `slot` into their values.
template <class Isa, class Element>
Floats<Isa> scales_at(const Bfloat* scales, size_t slot) {
  if constexpr (kHasScale<Element>) {
    return Isa::load(scales + slot) * Floats<Isa>(Elements<Isa, Element>::kUnit);
  } else {
    return Floats<Isa>(1.0F);
  }
}

// NaN if any channel is not finite.
template <class Isa, class Element>
Bfloat vector_scale(const float* vector, size_t size) {
  Floats<Isa> zeros(0.0F);
  for (size_t i = 0; i < size; i += kLanes<Isa>) zeros += load<Isa>(vector + i) * Floats<Isa>(0.0F);
  const Floats<Isa> greatest = greatest_magnitude<Isa>(vector, size) + lane_sum<Isa>(zeros);
  return to_bfloat(greatest.get(0) * (1 / kFullScale<Element>));
}

// Writes the slot's scale, and calls `put(channel, element or code)` for each channel.
template <class Isa, class Element, class Put>
void write_slot(const SlotVectors& vectors, size_t slot, const float* vector, Put put) {
  constexpr float kFull = kFullScale<Element>;
  Floats<Isa> factor(1.0F);
  if constexpr (kHasScale<Element>) {
    vectors.scales[slot] = vector_scale<Isa, Element>(vector, vectors.head_size);
    factor = Floats<Isa>(1 / to_float(vectors.scales[slot]));
  }
  for (size_t i = 0; i < vectors.head_size; i += kLanes<Isa>) {
    const Floats<Isa> values = load<Isa>(vector + i) * factor;
    std::conditional_t<kIsPacked<Element>, int8_t, Element> narrow[kLanes<Isa>];
    if constexpr (kIsPacked<Element>) {
      const Floats<Isa> codes = clamp<Isa>(values - Floats<Isa>(0.5F), -kFull, kFull - 1);
      Isa::store(narrow, xsimd::nearbyint(codes));
    } else if constexpr (kHasScale<Element>) {
      Isa::store(narrow, xsimd::nearbyint(clamp<Isa>(values, -kFull, kFull)));
    } else if constexpr (std::is_same_v<Element, Half>) {
      Isa::store(narrow, clamp<Isa>(values, -kLargestHalf, kLargestHalf));
    } else {
      values.store_unaligned(narrow);
    }
    for (size_t lane = 0; lane < kLanes<Isa>; ++lane) put(i + lane, narrow[lane]);
  }
}

template <class Isa, class Element>
SHEARS_KERNEL void write_key(const SlotVectors& keys, size_t slot, const float* key) {
  const auto tile = keys_from<Isa, Element>(keys, slot);
  write_slot<Isa, Element>(keys, slot, key, [&](size_t i, auto e) { tile.write(i, 0, e); });
}

template <class Isa, class Element>
SHEARS_KERNEL void write_value(const SlotVectors& values, size_t slot, const float* value) {
  const auto all = all_values<Isa, Element>(values);
  write_slot<Isa, Element>(values, slot, value, [&](size_t i, auto e) { all.write(slot, i, e); });
}

template <class Isa, class Element>
SHEARS_KERNEL void read_keys(const SlotVectors& keys, size_t tile, float* output) {
  const auto elements = keys_from<Isa, Element>(keys, tile * kTileSlots);
  for (size_t slot = 0; slot < kTileSlots; slot += kLanes<Isa>) {
    const Floats<Isa> scales = scales_at<Isa, Element>(keys.scales, tile * kTileSlots + slot);
    for (size_t i = 0; i < keys.head_size; ++i) {
      (elements.read(i, slot) * scales).store_unaligned(output + i * kTileSlots + slot);
    }
  }
}

// Scores Rows queries from `row` against Vectors vectors of keys from the block's `slot`.
template <class Isa, class Element, size_t Rows, size_t Vectors, bool Masked>
void score_tile(const Scoring& job, size_t row, size_t slot) {
  const size_t size = job.keys.head_size;
  constexpr size_t kTiles = (Vectors + kTileVectors<Isa> - 1) / kTileVectors<Isa>;
  Elements<Isa, Element> keys[kTiles];
  SHEARS_UNROLL
  for (size_t tile = 0; tile < kTiles; ++tile) {
    keys[tile] = keys_from<Isa, Element>(job.keys, job.block.first + slot + tile * kTileSlots);
  }
  multiply_tile<Isa, Rows, Vectors>(
      job.queries + row * size, size, size, keys[0].first,
      [&](size_t channel, size_t v) {
        if constexpr (Vectors < kTileVectors<Isa>) return keys[0].read(channel, v * kLanes<Isa>);
        return keys[v / kTileVectors<Isa>].read_in_tile(channel, v % kTileVectors<Isa>);
      },
      [&, scores = job.scores, scale = job.scale, scales = job.keys.scales](size_t r, size_t v,
                                                                            Floats<Isa> dot) {
        const size_t at = slot + v * kLanes<Isa>;
        float* output = scores + (row + r) * kBlockSlots + at;
        dot *= Floats<Isa>(scale) * scales_at<Isa, Element>(scales, job.block.first + at);
        if constexpr (Masked) dot = Isa::pick(lane_bits<Isa>(job.only, at), dot, load<Isa>(output));
        dot.store_unaligned(output);
      });
}

template <class Isa, class Element>
SHEARS_KERNEL void score(const Scoring& job) {
  const size_t slots = job.block.tiles * kTileSlots;
  for_each_piece<Isa::kFloatTile.rows>(0, job.rows, [&]<size_t Rows>(size_t row) {
    if (job.only == nullptr) {
      constexpr size_t kWidest = tile_vectors(Isa::kFloatTile, Rows, 4);
      for_each_piece<kWidest, kTileVectors<Isa>>(
          0, slots / kLanes<Isa>, [&]<size_t Vectors>(size_t v) {
            score_tile<Isa, Element, Rows, Vectors, false>(job, row, v * kLanes<Isa>);
          });
      return;
    }
    for (size_t slot = 0; slot < slots; slot += kLanes<Isa>) {
      if (lane_bits<Isa>(job.only, slot) == 0) continue;
      score_tile<Isa, Element, Rows, 1, true>(job, row, slot);
    }
  });
}

template <class Isa, class Element>
SHEARS_KERNEL void weighted_sum(const WeightedSum& job) {
  const size_t size = job.values.head_size;
  const size_t slots = job.block.tiles * kTileSlots;
  const auto values = all_values<Isa, Element>(job.values).from(job.block.first, 0);
  for_each_piece<Isa::kFloatTile.rows>(0, job.rows, [&]<size_t Rows>(size_t row) {
    // Scaling the weights takes fewer multiplications than scaling the values would.
    alignas(Floats<Isa>) float scaled[Rows * kBlockSlots];
    const float* weights = job.weights + row * kBlockSlots;
    if constexpr (kHasScale<Element>) {
      for (size_t slot = 0; slot < slots; slot += kLanes<Isa>) {
        const Floats<Isa> scales =
            scales_at<Isa, Element>(job.values.scales, job.block.first + slot);
        for (size_t i = slot; i < Rows * kBlockSlots; i += kBlockSlots) {
          (load<Isa>(weights + i) * scales).store_aligned(scaled + i);
        }
      }
      weights = scaled;
    }
    constexpr size_t kWidest = tile_vectors(Isa::kFloatTile, Rows, 4);
    for_each_piece<kWidest, kTileVectors<Isa>>(
        0, size / kLanes<Isa>, [&]<size_t Vectors>(size_t first) {
          float* output = job.output + row * size + first * kLanes<Isa>;
          const Element* stream =
              values.first + first * kLanes<Isa> * slots * kBits<Element> / 8 / sizeof(Element);
          multiply_tile<Isa, Rows, Vectors>(
              weights, kBlockSlots, slots, stream,
              [&](size_t slot, size_t v) {
                const auto columns = values.from(0, first * kLanes<Isa>);
                if constexpr (Vectors < kTileVectors<Isa>)
                  return columns.read(slot, v * kLanes<Isa>);
                return columns.from(0, v / kTileVectors<Isa> * kTileSlots)
                    .read_in_tile(slot, v % kTileVectors<Isa>);
              },
              [&](size_t r, size_t v, Floats<Isa> sum) {
                sum.store_unaligned(output + r * size + v * kLanes<Isa>);
              });
        });
  });
}

}  // namespace shears::simd
