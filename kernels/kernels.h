// The table of kernels, and the contract of each.
//
// A kernel is arithmetic on pointers: it keeps no state, allocates nothing and cannot fail. Vector
// lengths are multiples of 16, and pointers need only their element's alignment. Within one table,
// a row's result is the same bits whichever rows share the call. NaN in a row stays NaN.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/codes.h"
#include "kernels/panels.h"
#include "kernels/planes.h"
#include "kernels/slot_types.h"
#include "kernels/weight_types.h"

namespace shears {

// 32 activations, as a product with quantized weights reads them.
struct InputBlock {
  int8_t values[kBlockColumns];  // From -127 to 127.
  float scale;
  float sum;           // scale * the sum of the values, which takes out the weights' zero point.
  float half_sums[2];  // The same for the first 16, and for the last.
};

// The scale of a block or a vector comes from at least this magnitude, so it has a reciprocal.
inline constexpr float kMinMagnitude = 1e-30F;

// The scratch that a product with quantized weights needs for each weight of a panel.
inline constexpr size_t kUnpackedBytes = 2;

// output[token][row] = the sum over columns of panel[row][column] * input[token][column]
struct Product {
  const std::byte* panel;
  size_t columns;       // A multiple of 32, and of the type's block.
  const void* input;    // InputBlocks for quantized weights, else floats.
  size_t input_stride;  // In those elements.
  size_t tokens;
  float* output;
  size_t output_stride;
  bool accumulate;     // Whether to add to the output.
  std::byte* scratch;  // [columns][kPanelRows][kUnpackedBytes], aligned to 64.
};

using Multiply = void(const Product& job);
// Copies a float panel to output[column][row].
using Widen = void(const std::byte* panel, size_t columns, float* output, size_t stride);

// A number that no row of a q8_0 panel exceeds in its product with one token, from its high plane.
// It is infinity if that product may not be finite.
struct Ceiling {
  const HighBlock* high;
  size_t columns;         // At most kMaxPlaneColumns.
  const float* products;  // [kPanelRows]: those of the high plane.
  const Slack* slacks;    // Of each of the token's blocks.
  float low_bound;        // What pack_planes gave, times the length of the token.
};

// values[i] = f(values[i]) * factors[i]. Null factors are ones.
using Activate = void(float* values, const float* factors, size_t size);
// gelu(x) = x / (1 + exp(-x * (kGeluLinear + kGeluCubic * x * x)))
inline constexpr float kGeluLinear = 1.59576912F;
inline constexpr float kGeluCubic = 0.044715F * kGeluLinear;

// Recurrent layers keep their channels in groups of this many, whatever the ISA.
inline constexpr size_t kChannelGroup = 16;
// A shorter convolution has zeros for its first taps.
inline constexpr size_t kTaps = 4;

// One token's step of a causal convolution of each channel. Its input, values[i] * before[i], joins
// the history, and values[i] becomes the weighted sum times after[i]. Null gates are ones.
struct Convolution {
  const float* taps;  // [group][kTaps][kChannelGroup], the oldest input's first.
  float* history;     // [group][kTaps - 1][kChannelGroup], the oldest first.
  size_t channels;
  float* values;
  const float* before = nullptr;
  const float* after = nullptr;
};

// The gated delta rule (arXiv 2412.06464) for one head. For each token in turn:
//   state = decay * state
//   state += key x strength * (value - key . state)
//   value = query . state
struct DeltaRule {
  float* state;  // [group of a value's channels][channel of a key][kChannelGroup]
  size_t head_size;
  size_t tokens;
  const float* queries;
  const float* keys;
  float* values;
  size_t stride;  // From one token to the next, in all three.
  const float* decays;
  const float* strengths;
};

// Up to kBlockSlots adjacent slots of a head.
struct SlotBlock {
  size_t first;  // A multiple of kTileSlots.
  size_t tiles;
};

// scores[row][slot] = scale * (queries[row] . key[block.first + slot])
struct Scoring {
  SlotVectors keys;
  SlotBlock block;
  const float* queries;  // [rows][head_size]
  size_t rows;
  float scale;
  const TileMask* only;  // [block.tiles]: the scores to write. Null means all.
  float* scores;         // [rows][kBlockSlots]
};

// output[row] = the sum over slots of weights[row][slot] * value[block.first + slot]
struct WeightedSum {
  SlotVectors values;
  SlotBlock block;
  const float* weights;  // [rows][kBlockSlots]
  size_t rows;
  float* output;  // [rows][head_size]
};

struct SlotKernels {
  void (*write_key)(const SlotVectors& keys, size_t slot, const float* key);
  void (*write_value)(const SlotVectors& values, size_t slot, const float* value);
  // output[channel][slot], for the slots of one tile.
  void (*read_keys)(const SlotVectors& keys, size_t tile, float* output);
  void (*score)(const Scoring& job);
  void (*weighted_sum)(const WeightedSum& job);
};

// Rows of queries or of weights, as a product with codes reads them.
struct RowScale {
  float scale;
  float sum;  // Of the row's bytes.
};
struct ByteRows {
  int8_t* bytes;     // From -127 to 127. Each row is aligned to four.
  RowScale* scales;  // [rows]
};

// output[row][i] = values[row][i] * factors[i], with one scale for each row.
struct RowRounding {
  const float* values;
  size_t rows;
  size_t size;               // At most kMaxHeadSize.
  size_t stride;             // Of the values, and of the output.
  const Minifloat* factors;  // Null factors are ones.
  ByteRows output;
};

// For keys,   output[row][slot] = input[row] . codes[block.first + slot]
// for values, output[row] = the sum over slots of input[row][slot] * codes[block.first + slot]
// Neither applies the scales of the slots.
struct CodeProduct {
  CodeMatrix codes;
  SlotBlock block;
  ByteRows input;
  size_t input_stride;
  size_t rows;
  float* output;
  size_t output_stride;
};
using MultiplyCodes = void(const CodeProduct& job);

// scores[row][slot] = scores[row][slot] * scales[slot] * scale + offsets[row][epochs[slot]]
struct ScoreOffsets {
  float* scores;  // [rows][kBlockSlots]
  size_t rows;
  size_t tiles;
  const Minifloat* scales;
  float scale;
  const float* offsets;
  size_t offsets_stride;
  const uint16_t* epochs;
};

// The sum of some of a row's weights, and that of their squares.
struct Moments {
  float sum;
  float squares;
};

// What a block contributes to one row's softmax.
struct SoftmaxPart {
  float peak;  // The greatest live score, or kNoPeak.
  float sum;   // Of the weights.
};
inline constexpr float kNoPeak = -3e38F;
// Scores further than this below the peak weigh zero, which keeps subnormals out of the sums.
inline constexpr float kSoftmaxRange = 50;

// The attention that the query heads of one position gave to a block: row r gave a slot
// weights[r][slot] * shares[r].
struct BlockAttention {
  const float* weights;  // [rows][kBlockSlots]
  const float* shares;   // [rows]
  size_t rows;
  size_t tiles;
};

// The last slot to go, when slots go by lowest rank and then by greatest age.
struct Cutoff {
  int32_t rank;
  int32_t age;
};

// Few enough to stay in the nearest cache, and a whole number of every ISA's tiles.
inline constexpr size_t kPeakQuads = 3072;

struct Kernels {
  const char* isa;   // The family, as users know it.
  const char* name;  // This member of it.

  // Products. `columns` is a multiple of 32.
  void (*quantize)(const float* values, size_t columns, InputBlock* blocks);
  std::array<Multiply*, kWeightTypes> multiply;
  std::array<Widen*, kWeightTypes> widen;  // Null for quantized types.
  // It asks for the memory of the `next` that it will be given.
  void (*join_planes)(Planes planes, Planes next, size_t columns, std::byte* panel);
  float (*find_ceiling)(const Ceiling& job);

  // Attention.
  SlotKernels slots[kSlotTypes];
  void (*round_rows)(const RowRounding& job);
  std::array<MultiplyCodes*, kCodeWidths> multiply_codes;  // From kMinCodeBits up.
  void (*offset_scores)(const ScoreOffsets& job);
  // Turns [rows][kBlockSlots] scores into weights: exp(score - peak) where `live`, else zero.
  void (*softmax)(float* scores, size_t rows, const TileMask* live, size_t tiles,
                  SoftmaxPart* parts);
  // Those of each row of [rows][kBlockSlots] weights, over the slots that are `among`.
  void (*moments)(const float* weights, size_t rows, const TileMask* among, size_t tiles,
                  Moments* moments);
  // counts[slot] += worth * the number of rows that gave the slot more than `threshold`.
  void (*count_hits)(const BlockAttention& attention, float threshold, float worth, float* counts);
  // totals[slot] += the attention that each row gave to the slot.
  void (*sum_attention)(const BlockAttention& attention, float* totals);
  // peaks[slot] = the most that any row gave to the slot, if that is more. It passes over NaN.
  void (*peak_attention)(const BlockAttention& attention, float* peaks);
  // Finds the `victims`-th slot to go, from 1 to `slots`. Ranks and ages are not negative.
  Cutoff (*find_cutoff)(const int32_t* ranks, const int32_t* ages, size_t slots, size_t victims);

  // Recurrent layers.
  void (*convolve)(const Convolution& job);
  void (*delta_rule)(const DeltaRule& job);

  // Vectors. An output may be the input.
  // It returns the input's mean square.
  float (*rms_norm)(const float* input, const float* gains, size_t size, float epsilon,
                    float* output);
  // output[i] = input[i] * cosines[i] + input[i ^ 1] * sines[i]
  void (*rope)(const float* input, const float* cosines, const float* sines, size_t size,
               float* output);
  // The orthonormal Walsh-Hadamard transform, its own inverse, of each run of the greatest power
  // of two that divides `size`.
  void (*hadamard)(float* values, size_t size);
  // output[i] = input[i] - their mean
  void (*center)(const float* input, size_t size, float* output);
  Activate* silu;
  Activate* gelu;  // The form with tanh.
  Activate* relu;
  Activate* sigmoid;
  // values[i] = cap * tanh(values[i] / cap)
  void (*soft_cap)(float* values, size_t size, float cap);
  // output[i] += factor * input[i]
  void (*add_scaled)(const float* input, float factor, size_t size, float* output);

  // The machine's limits.
  // The bitwise or of `size` words, a multiple of 1024, read as fast as a product reads weights.
  int32_t (*peak_read)(const int32_t* words, size_t size);
  // sums[row] = the dot products of a panel row's one quad with each of kPeakQuads, all of bytes
  // that are 0 or 1. These are the multiply-adds of the fastest product, and none of its other
  // work.
  void (*peak_macs)(const int32_t* rows, const int32_t* quads, int32_t* sums);

  const SlotKernels& slots_of(SlotType type) const { return slots[static_cast<size_t>(type)]; }
};

}  // namespace shears
