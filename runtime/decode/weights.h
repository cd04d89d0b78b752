// A model's weights as the forward pass uses them: in panels in the block, or left in the file.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/kernels.h"
#include "kernels/panels.h"
#include "runtime/base/arena.h"
#include "runtime/base/system/team.h"
#include "runtime/decode/rows.h"
#include "runtime/model/model.h"

namespace shears {

// A vector of the file, and its copy in the block.
struct WeightVector {
  WeightVector() = default;
  // The copy is filled with zeros to a multiple of `unit`.
  WeightVector(Arena& arena, GgufFloats vector, size_t unit = 1);
  void load(const MappedFile& file) const;

  GgufFloats source;
  std::span<float> values;
};

// Where a matrix lies: in the file, or in the block as panels or as their planes.
enum class Packing : uint8_t { none, panels, planes };

class Matrix {
 public:
  Matrix(Arena& arena, const Tensor& tensor, Packing packing, GgufFloats bias = {});
  // Repacks it, and gives the file's pages back as it goes, so that it is never resident twice.
  void load(const MappedFile& file, Team& team) const;

  bool empty() const { return tensor_.rows == 0; }
  WeightType type() const { return tensor_.type; }
  size_t columns() const { return tensor_.columns; }
  size_t panels() const { return divide_up(tensor_.rows, kPanelRows); }
  // Empty, or as long as its panels.
  std::span<const float> bias() const { return bias_.values; }

  // Each may use `scratch`, which has room for a panel or for a row. `next` is the panel that is
  // likely to be read after this one.
  const std::byte* panel(const Kernels& kernels, size_t index, size_t next,
                         std::span<std::byte> scratch) const;
  // `values` takes the first whole blocks of the row.
  void read_row(size_t row, std::span<std::byte> scratch, std::span<float> values) const;

  bool has_planes() const { return packing_ == Packing::planes; }
  Planes planes(size_t panel) const;
  float low_length(size_t panel) const { return low_lengths_[panel]; }
  Matrix high_plane() const;  // A view.

 private:
  std::span<const std::byte> file_rows(size_t first_panel, size_t panels) const;
  std::byte* packed_panel(size_t index) const;
  size_t rows_in(size_t panel) const;
  void pack(size_t panel) const;

  Tensor tensor_;
  Packing packing_;
  size_t panel_bytes_;
  std::span<std::byte> packed_;  // All high planes come before the low ones.
  std::span<float> low_lengths_;
  WeightVector bias_;
};

struct Norm {
  // It is empty if the model has none for `role`, and has biases if it is a LayerNorm.
  Norm(Arena& arena, const Model& model, Role role, size_t layer);
  Norm() = default;
  void load(const MappedFile& file) const;

  bool empty() const { return gains.values.empty(); }
  // An empty norm copies. `output` may be the input. Gives the mean square that it divided by.
  float apply(const Kernels& kernels, const float* input, float epsilon,
              std::span<float> output) const;

  WeightVector gains;
  WeightVector biases;
};

struct LayerWeights {
  Norm attention_norm;
  Matrix query, key, value;
  Norm query_norm, key_norm;
  Matrix attention_output;  // Or that of a recurrent mixer.
  Norm attention_output_norm;
  Norm feed_forward_norm;
  Matrix gate, up, down;
  Norm down_norm;
  // [KV head][pair of channels]: what its keys are divided by, and its queries multiplied by.
  std::span<float> balance;
  bool balanced = true;  // Whether those are all 1.
  // [KV head]: about how much attention_output multiplies the squared length of one of its values.
  std::span<float> output_gains;
};

// What a recurrent layer has in place of queries, keys and values. Only DeltaNet has all of it.
struct RecurrentWeights {
  Matrix input, gate, strength, decay;
  std::span<float> taps;  // As Convolution has them.
  WeightVector decay_rates, decay_biases;
  Norm norm;
};

struct LayerEmbeddingWeights {
  Matrix projection;  // This layer's rows of it.
  Norm projection_norm;
  Matrix gate, output;
  Norm output_norm;
  float scale = 1;  // Of the residual stream, as it leaves the layer.
};

// Brings the channels of queries and keys into the one form that attention takes for every family.
//
// A quantized key has one scale, which a single large channel would set. So where the weights show
// such a channel, its keys are divided by a power of two, and its queries multiplied by the same.
//
// Queries take all that multiplies a score but for the layer's one scale. So RoPE stays a pure
// rotation, which the cache can apply to a key again, or undo.
class HeadChannels {
 public:
  HeadChannels(const LayerShape& layer, float epsilon, Positions positions);

  // Sets the layer's balance, once the rest of it is loaded.
  void balance(LayerWeights& layer) const;

  // False if prepare() would change nothing, with a `query_scale` of 1.
  bool need_preparing(const LayerWeights& layer) const {
    return neox_ || rope_gain_ != 1 || !layer.balanced || !layer.query_norm.empty();
  }
  // Applies the heads' norms and the balance to one token's projections, and puts the channels that
  // RoPE rotates together side by side. A layer that shares keys leaves `keys` alone.
  void prepare(const Kernels& kernels, const LayerWeights& layer, float query_scale, float* queries,
               float* keys) const;
  void normalize_values(const Kernels& kernels, float* values) const;

 private:
  // Where channel `side`, 0 or 1, of a pair lies in the head of a projection.
  size_t channel_of(size_t pair, size_t side) const {
    return neox_ && pair < rope_pairs_ ? pair + side * rope_pairs_ : 2 * pair + side;
  }
  float pair_power(const Matrix& matrix, const Norm& norm, size_t head, size_t pair,
                   float input_power) const;

  size_t pairs_;
  size_t rope_pairs_;
  float rope_gain_;
  size_t group_;
  size_t kv_heads_;
  float epsilon_;
  bool neox_;
  bool has_keys_;
};

class Weights {
 public:
  Weights(Arena& arena, const Model& model, bool repack);
  void load(const Model& model, Team& team) const;

  Matrix embedding, positions, project_in, project_out;
  std::span<LayerWeights> layers;
  std::span<RecurrentWeights> recurrent;              // By LayerShape::recurrent_index.
  std::span<LayerEmbeddingWeights> layer_embeddings;  // One for each layer, or none.
  Norm output_norm;
  Matrix output;

 private:
  Weights(Arena& arena, const Model& model, Packing packing, Checked start);

  std::span<std::byte> bytes_;  // All that it took from the arena.
};

// What the scratch for a model's products must suit.
struct MatrixSummary {
  Readers readers;
  size_t max_columns = 0;
  size_t max_row_bytes = 0;
  size_t planes_row_bytes = 0;  // Of the output matrix, if repacking cuts it into planes.
};
MatrixSummary summarize_matrices(const Model& model);

}  // namespace shears
