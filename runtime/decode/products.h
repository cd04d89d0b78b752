// Matrix products, shared over the team a few panels at a time.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/system/team.h"
#include "runtime/decode/options.h"
#include "runtime/decode/rows.h"
#include "runtime/decode/weights.h"

namespace shears {

// Rows as products read them: as floats, in 8-bit blocks, or both.
class ProductInput {
 public:
  ProductInput(Arena& arena, size_t count, size_t columns, Readers readers);

  // `first` and the size of `values` are multiples of kBlockColumns.
  void store(const Kernels& kernels, size_t row, size_t first, std::span<const float> values) const;

  // A view of the rows from that one on.
  ProductInput from(size_t row) const;

  const void* data(WeightType reader) const;
  size_t stride(WeightType reader) const;

 private:
  Rows floats_;
  size_t blocks_in_row_;
  std::span<InputBlock> blocks_;
};

class Products {
 public:
  struct Target {
    const Matrix& matrix;
    const Rows& output;
    bool accumulate = false;
  };

  Products(Arena& arena, const MatrixSummary& matrices, const EngineOptions& options);

  // Multiplies the first `rows` of one input with several matrices, and adds their biases.
  void multiply(Worker& worker, const ProductInput& input, size_t rows,
                std::initializer_list<Target> targets) const;

  // For an item of a share. `output` is [rows][kPanelRows].
  void multiply_panel(const Worker& worker, const ProductInput& input, size_t rows,
                      const Matrix& matrix, size_t panel, size_t next, float* output) const;

  // hidden = activate(input x gate) * (input x up), or activate(input x up) if the gate is empty.
  // Neither product is ever stored whole.
  void multiply_and_activate(Worker& worker, const ProductInput& input, size_t rows,
                             const Matrix& gate, const Matrix& up, Activate* activate,
                             const ProductInput& hidden) const;

 private:
  struct Scratch {
    std::span<std::byte> panel;     // For weights that stay in the file, or lie in planes.
    std::span<std::byte> unpacked;  // For quantized weights.
    std::span<float> widened;       // [columns][slab rows], for oneDNN.
    std::span<float> gates;         // [chunk][slab rows]
    std::span<float> ups;
  };

  // The adjacent panels that one thread multiplies at a time, and where the result goes.
  struct Slab {
    const Matrix& matrix;
    size_t first_panel;
    size_t panels;
    float* output;
    size_t output_stride;
    bool accumulate;
    size_t next_panel = first_panel + panels;  // The one that is likely to follow.
  };

  bool uses_onednn(size_t rows) const;
  size_t slab_panels(size_t rows, size_t all_panels) const;
  void multiply_slab(const Slab& slab, const ProductInput& input, size_t rows,
                     const Scratch& scratch) const;
  void multiply_panels(const Slab& slab, const ProductInput& input, size_t rows,
                       const Scratch& scratch) const;
  bool multiply_with_onednn(const Slab& slab, const ProductInput& input, size_t rows,
                            const Scratch& scratch) const;

  const Kernels& kernels_;
  bool onednn_;
  std::span<Scratch> scratch_;  // One for each thread.
};

}  // namespace shears
