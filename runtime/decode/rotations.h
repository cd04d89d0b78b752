// The angles by which RoPE turns queries and keys, for a few positions at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/kernels.h"
#include "runtime/base/arena.h"
#include "runtime/decode/rows.h"
#include "runtime/model/shape.h"

namespace shears {

class Rotations {
 public:
  Rotations(Arena& arena, const Shape& shape, size_t rows);
  void build(const Shape& shape) const;

  // Angles are reduced in double precision, so a position near 2^31 is as exact as one near 0.
  void set(size_t row, int64_t position) const;

  // In a layer without RoPE it copies. `output` may be the vector.
  void rotate(const Kernels& kernels, size_t layer, size_t row, const float* vector,
              float* output) const;

 private:
  struct Table {
    Table(Arena& arena, size_t pairs, size_t rows);
    void set(size_t row, int64_t position) const;

    std::span<double> frequencies;  // One for each pair of channels, or none if it is not used.
    Rows cosines;
    Rows sines;
  };

  size_t head_size_;
  LayerSet unrotated_;
  LayerSet windowed_;  // Those that use the second table.
  Table usual_;
  Table for_windows_;
};

}  // namespace shears
