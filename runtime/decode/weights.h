// A model's weights as the forward pass uses them: in panels in the block, or left in the file.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/panels.h"
#include "runtime/base/arena.h"
#include "runtime/base/team.h"
#include "runtime/decode/rows.h"
#include "runtime/model/model.h"

namespace shears {

class Matrix {
 public:
  Matrix(Arena& arena, const Tensor& tensor, bool repack);
  // Repacks it, and gives the file's pages back as it goes, so that it is never resident twice.
  void load(const MappedFile& file, Team& team) const;

  WeightType type() const { return tensor_.type; }
  size_t columns() const { return tensor_.columns; }
  size_t panels() const { return divide_up(tensor_.rows, kPanelRows); }

  // Each may use `scratch`, which has room for a panel or for a row.
  const std::byte* panel(size_t index, std::span<std::byte> scratch) const;
  void read_row(size_t row, std::span<std::byte> scratch, float* values) const;

 private:
  std::span<const std::byte> file_rows(size_t first_panel, size_t panels) const;
  std::byte* packed_panel(size_t index) const;
  void pack(size_t index, std::byte* panel) const;

  Tensor tensor_;
  size_t panel_bytes_;
  std::span<std::byte> packed_;  // Empty if it stays in the file.
};

struct LayerWeights {
  std::span<float> attention_norm;
  Matrix query, key, value, attention_output;
  std::span<float> feed_forward_norm;
  Matrix gate, up, down;
};

class Weights {
 public:
  Weights(Arena& arena, const Model& model, bool repack);
  void load(const Model& model, Team& team) const;

  Matrix embedding;
  std::span<LayerWeights> layers;
  std::span<float> output_norm;
  Matrix output;

 private:
  Weights(Arena& arena, const Model& model, bool repack, Checked start);

  std::span<std::byte> bytes_;  // All that it took from the arena.
};

// What the scratch for a model's products must suit.
struct MatrixSummary {
  Readers readers;
  size_t most_columns = 0;
  size_t most_row_bytes = 0;
};
MatrixSummary summarize_matrices(const Model& model);

}  // namespace shears
