// RoPE: rotates each pair of a query's or a key's channels by an angle that grows with its
// position.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/kernels.h"
#include "runtime/base/arena.h"
#include "runtime/cache/bank.h"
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
    void build(const Shape& shape, RopeKind kind) const;
    void set(size_t row, int64_t position) const;

    std::span<double> frequencies;  // One for each pair of channels, or none if it is not used.
    Rows cosines;
    Rows sines;
  };

  Angles global_;
  Angles local_;
};

// Moves keys that a bank already holds. It holds one thread's scratch, and nothing between calls.
class KeyRotator {
 public:
  KeyRotator(Arena& arena, const Shape& shape) : rope_(arena, shape, 1) {}
  void build(const Shape& shape) const { rope_.build(shape); }

  // Makes a key that was rotated to the position `from` as if that had been `to`. It is rounded
  // again. For a precise bank only the difference matters.
  void rotate(const Kernels& kernels, const Shape& shape, const LayerShape& layer, const Bank& bank,
              size_t slot, uint64_t from, uint64_t to) const;

 private:
  RopeTable rope_;
};

}  // namespace shears
