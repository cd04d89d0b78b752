// RoPE: rotates each pair of a query's or a key's channels by an angle that grows with its
// position.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/kernels.h"
#include "runtime/base/arena.h"
#include "runtime/cache/head.h"
#include "runtime/decode/rows.h"
#include "runtime/model/shape.h"

namespace shears {

// The sines and cosines of a few positions at a time, one in each row.
class RopeTable {
 public:
  RopeTable(Arena& arena, const Shape& shape, size_t rows);
  void build(const Shape& shape) const;

  // Angles are reduced in double precision, so a position near 2^31 is as exact as one near 0.
  void set(size_t row, int64_t position) const;

  // Rotates one head's vector. In a layer without RoPE it copies. `output` may be the vector.
  void rotate(const Kernels& kernels, const LayerShape& layer, size_t row, const float* vector,
              float* output) const;

 private:
  struct Angles {
    Angles(Arena& arena, size_t pairs, size_t rows);
    void build(const Rope& rope) const;
    void set(size_t row, int64_t position) const;

    std::span<double> frequencies;  // One for each pair of channels, or none if it is not used.
    Rows cosines;
    Rows sines;
  };

  Angles global_;
  Angles local_;
};

// Moves keys that a head already holds. It holds one thread's scratch, and nothing between calls.
class KeyRotator {
 public:
  // `scratch` has kTileSlots + 1 vectors of a head.
  KeyRotator(Arena& arena, const Shape& shape, std::span<float> scratch)
      : rope_(arena, shape, 1), scratch_(scratch) {}
  void build(const Shape& shape) const { rope_.build(shape); }

  // Makes a key as if it had been written `distance` positions later. It is rounded again.
  void rotate(const Kernels& kernels, const LayerShape& layer, const Head& head, size_t slot,
              int64_t distance) const;

 private:
  RopeTable rope_;
  std::span<float> scratch_;
};

}  // namespace shears
