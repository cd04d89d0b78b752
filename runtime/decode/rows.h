// Activations: one row for each token of a chunk.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/panels.h"
#include "runtime/base/arena.h"
#include "runtime/base/assert.h"

namespace shears {

// Rows of floats, each with room for a whole number of panels.
class Rows {
 public:
  Rows(Arena& arena, size_t count, size_t columns)
      : stride_(stride_for(columns)), values_(arena.take<float>(Checked(count) * stride_)) {}
  // As many as fit into memory that is already taken.
  Rows(std::span<std::byte> memory, size_t columns)
      : stride_(stride_for(columns)),
        values_(reinterpret_cast<float*>(memory.data()),
                memory.size() / sizeof(float) / stride_ * stride_) {}

  static Checked bytes_for(size_t count, size_t columns) {
    return Checked(count) * stride_for(columns) * sizeof(float);
  }

  float* operator[](size_t row) const {
    SHEARS_ASSERT(row * stride_ < values_.size());
    return &values_[row * stride_];
  }
  // A view of those from that one on.
  Rows from(size_t row) const {
    Rows rest = *this;
    if (!empty()) rest.values_ = values_.subspan(row * stride_);
    return rest;
  }
  size_t stride() const { return stride_; }
  bool empty() const { return values_.empty(); }

 private:
  // One cache line, so that rows of 2^n floats do not all fall in the same cache sets.
  static constexpr size_t kSkew = Arena::kAlignment / sizeof(float);
  static size_t stride_for(size_t columns) {
    return divide_up(columns, kPanelRows) * kPanelRows + kSkew;
  }

  size_t stride_;
  std::span<float> values_;
};

// The kinds of weights that will be multiplied with some rows.
struct Readers {
  bool floats = false;
  bool quantized = false;
};

}  // namespace shears
