// Products of quantized weights and 8-bit activations.
//
// Weights of any type are unpacked into Groups, which one product multiplies. A few tokens take
// each Group straight from the registers. Many share a panel that is first unpacked into scratch.
//
// A Group is multiplied in steps of two quads of columns. An ISA's Dot<Bits> supplies:
//
//   Weights, prepare(first, second, zero)  a step's codes, made ready once for all tokens
//   excess(zero)                           by how much those exceed the codes less their zero
//   kTokens                                how many tokens it takes at once
//   Input(step, stride)                    a step of those tokens, which lie `stride` bytes apart
//   Sum, zero()                            running integer sums, for each token and lane's row
//   add(sum, weights, input)               adds the products of a step
//   total(sum, token)                      one token's sums, as Ints
//
// One that orders a tile's instructions itself has these in place of the last five:
//
//   arrange(steps)                         reorders a Group's prepared steps to suit it
//   multiply<Tokens, Vectors>(...)         does what multiply_steps does
#pragma once

#include <variant>

#include "kernels/simd/common.h"
#include "kernels/simd/float_product.h"
#include "kernels/simd/unpack.h"

namespace shears::simd {

inline constexpr size_t kStepColumns = 2 * kQuad;

template <class Dot>
concept OrdersItsTile = requires(typename Dot::Weights (&steps)[2]) {
  Dot::arrange(steps);
};

// The columns that share a scale, in a vector of rows.
template <class Isa, class IntegerDot, size_t Columns, int Excess, bool HasMin>
struct Group {
  using Dot = IntegerDot;
  static constexpr size_t kSteps = Columns / kStepColumns;
  static constexpr size_t kInBlock = kBlockColumns / Columns;  // Of an InputBlock.

  template <class Block>
  void unpack(Lanes<Isa, Block> lanes, size_t index) {
    SHEARS_UNROLL
    for (size_t step = 0; step < kSteps; ++step) {
      const size_t quad = 2 * (index * kSteps + step);
      steps[step] = Dot::prepare(codes(lanes, quad), codes(lanes, quad + 1), Block::kCoding.zero);
    }
    if constexpr (OrdersItsTile<Dot>) Dot::arrange(steps);
    scale = scales(lanes, index);
    if constexpr (HasMin) min = leasts(lanes, index);
  }

  // `dot` is the product of the steps with the columns of `input` that are its `part`.
  Floats<Isa> add(Floats<Isa> sum, Ints<Isa> dot, const InputBlock& input, size_t part) const {
    constexpr auto kOffset = static_cast<float>(Excess);
    const Floats<Isa> input_scale(input.scale);
    const Floats<Isa> input_sum(kInBlock == 1 ? input.sum : input.half_sums[part]);
    const Floats<Isa> whole = xsimd::to_float(dot);
    const Floats<Isa> scaled =
        kOffset == 0 ? whole * input_scale
                     : Isa::fma(whole, input_scale, input_sum * Floats<Isa>(-kOffset));
    sum = Isa::fma(scaled, scale, sum);
    if constexpr (HasMin) sum = Isa::fma(input_sum, min, sum);
    return sum;
  }

  typename Dot::Weights steps[kSteps];
  Floats<Isa> scale;
  [[no_unique_address]] std::conditional_t<HasMin, Floats<Isa>, std::monostate> min;
};

template <class Isa, class Block, class Dot = typename Isa::template Dot<Block::kCoding.bits>>
using GroupOf =
    Group<Isa, Dot, Block::kCoding.group, Dot::excess(Block::kCoding.zero), Block::kCoding.has_min>;

// Sets `totals`, which is [Tokens][Vectors], to the products of `groups` with each token's columns
// from `first`.
template <class Isa, size_t Tokens, size_t Vectors, class G>
void multiply_steps(const G* groups, const InputBlock* input, size_t stride, size_t first,
                    Ints<Isa>* totals) {
  using Dot = typename G::Dot;
  constexpr size_t kSets = (Tokens + Dot::kTokens - 1) / Dot::kTokens;
  typename Dot::Sum dots[kSets][Vectors];
  SHEARS_UNROLL
  for (size_t i = 0; i < kSets * Vectors; ++i) dots[i / Vectors][i % Vectors] = Dot::zero();

  SHEARS_UNROLL
  for (size_t step = 0; step < G::kSteps; ++step) {
    const size_t column = first + step * kStepColumns;
    typename Dot::Weights weights[Vectors];
    SHEARS_UNROLL
    for (size_t v = 0; v < Vectors; ++v) weights[v] = groups[v].steps[step];
    SHEARS_UNROLL
    for (size_t set = 0; set < kSets; ++set) {
      const size_t t = set * Dot::kTokens;
      const size_t to_next = t + 1 < Tokens ? stride * sizeof(InputBlock) : 0;
      const typename Dot::Input columns(&input[t * stride].values[column], to_next);
      SHEARS_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        dots[set][v] = Dot::add(dots[set][v], weights[v], columns);
      }
    }
  }

  SHEARS_UNROLL
  for (size_t i = 0; i < Tokens * Vectors; ++i) {
    const size_t t = i / Vectors;
    totals[i] = Dot::total(dots[t / Dot::kTokens][i % Vectors], t % Dot::kTokens);
  }
}

// Adds to `sums`, which is [Tokens][Vectors], the products of group `index` of each of those rows.
template <class Isa, size_t Tokens, size_t Vectors, class G>
void add_groups(const G* groups, size_t index, const InputBlock* input, size_t stride,
                Floats<Isa>* sums) {
  const size_t part = index % G::kInBlock;
  const size_t column = part * G::kSteps * kStepColumns;
  input += index / G::kInBlock;

  Ints<Isa> totals[Tokens * Vectors];
  if constexpr (OrdersItsTile<typename G::Dot>) {
    G::Dot::template multiply<Tokens, Vectors>(groups, input, stride, column, totals);
  } else {
    multiply_steps<Isa, Tokens, Vectors>(groups, input, stride, column, totals);
  }
  SHEARS_UNROLL
  for (size_t i = 0; i < Tokens * Vectors; ++i) {
    sums[i] = groups[i % Vectors].add(sums[i], totals[i], input[i / Vectors * stride], part);
  }
}

// Calls `visit(group, its index in the row, its vector of rows)`, in order of the index.
template <class Isa, class Block, class Visit>
void for_each_group(const Product& job, Visit visit) {
  constexpr size_t kGroups = Block::kCoding.columns / Block::kCoding.group;
  constexpr size_t kShare = sizeof(PanelBlock<Block>) / kGroups;
  const auto* panel = reinterpret_cast<const PanelBlock<Block>*>(job.panel);
  for (size_t b = 0; b < job.columns / Block::kCoding.columns; ++b) {
    SHEARS_UNROLL
    for (size_t g = 0; g < kGroups; ++g) {
      // A long block's lines are asked for a few at a time, between the arithmetic.
      const std::byte* share = job.panel + (b * kGroups + g) * kShare;
      wake_prefetcher<kShare>(share);
      prefetch_next_page<kShare>(share);
      for (size_t v = 0; v < kPanelVectors<Isa>; ++v) {
        GroupOf<Isa, Block> group;
        group.unpack(Lanes<Isa, Block>{panel[b], v * kLanes<Isa>}, g);
        visit(group, b * kGroups + g, v);
      }
    }
  }
}

// With up to this many tokens, storing the groups would cost more than it saves.
inline constexpr size_t kFewTokens = 16;

template <class Isa, class Block, size_t MaxTokens>
[[gnu::noinline]] SHEARS_KERNEL void multiply_few(const Product& job) {
  using G = GroupOf<Isa, Block>;
  constexpr size_t kAcross = kPanelVectors<Isa>;
  const size_t tokens = MaxTokens == 1 ? 1 : job.tokens;
  const auto* input = static_cast<const InputBlock*>(job.input);
  // The output may be in another core's cache, and a thread takes no new work until it is stored.
  prefetch<Fetch::to_write, kPanelRows * sizeof(float)>(job.output);
  Floats<Isa> sums[MaxTokens * kAcross];
  for (size_t i = 0; i < tokens * kAcross; ++i) sums[i] = Floats<Isa>(0.0F);
  for_each_group<Isa, Block>(job, [&](const G& group, size_t index, size_t v) {
    for (size_t t = 0; t < tokens; ++t) {
      add_groups<Isa, 1, 1>(&group, index, input + t * job.input_stride, 0, &sums[t * kAcross + v]);
    }
  });
  for (size_t i = 0; i < tokens * kAcross; ++i) {
    store_product<Isa>(job, i / kAcross, i % kAcross * kLanes<Isa>, sums[i]);
  }
}

// `groups` is [group of columns][vector of rows].
template <class Isa, class G>
[[gnu::noinline]] SHEARS_KERNEL void multiply_groups(const Product& job, const G* groups) {
  constexpr size_t kAcross = kPanelVectors<Isa>;
  constexpr size_t kVectors = tile_vectors(Isa::kIntegerTile, Isa::kIntegerTile.rows, kAcross);
  for_each_piece<Isa::kIntegerTile.rows>(0, job.tokens, [&]<size_t Tokens>(size_t token) {
    const auto* input = static_cast<const InputBlock*>(job.input) + token * job.input_stride;
    for (size_t v = 0; v < kAcross; v += kVectors) {
      Floats<Isa> sums[Tokens * kVectors];
      SHEARS_UNROLL
      for (Floats<Isa>& sum : sums) sum = Floats<Isa>(0.0F);
      for (size_t g = 0; g < job.columns / kBlockColumns * G::kInBlock; ++g) {
        add_groups<Isa, Tokens, kVectors>(&groups[g * kAcross + v], g, input, job.input_stride,
                                          sums);
      }
      SHEARS_UNROLL
      for (size_t i = 0; i < Tokens * kVectors; ++i) {
        store_product<Isa>(job, token + i / kVectors, (v + i % kVectors) * kLanes<Isa>, sums[i]);
      }
    }
  });
}

template <class Isa, class Block>
[[gnu::noinline]] SHEARS_KERNEL void multiply_many(const Product& job) {
  using G = GroupOf<Isa, Block>;
  static_assert(sizeof(G) <= Block::kCoding.group * kLanes<Isa> * kUnpackedBytes);
  auto* groups = reinterpret_cast<G*>(job.scratch);
  for_each_group<Isa, Block>(job, [&](const G& group, size_t index, size_t v) {
    groups[index * kPanelVectors<Isa> + v] = group;
  });
  multiply_groups<Isa>(job, groups);
}

template <class Isa, class Block, class IsaForMany = Isa>
void multiply_blocks(const Product& job) {
  if (job.tokens == 1) return multiply_few<Isa, Block, 1>(job);
  if (job.tokens <= kFewTokens) return multiply_few<Isa, Block, kFewTokens>(job);
  multiply_many<IsaForMany, Block>(job);
}

template <class Isa>
SHEARS_KERNEL void quantize(const float* values, size_t columns, InputBlock* blocks) {
  constexpr size_t kHalf = kBlockColumns / 2;
  for (size_t b = 0; b < columns / kBlockColumns; ++b, values += kBlockColumns) {
    InputBlock& block = blocks[b];
    const float greatest = greatest_magnitude<Isa>(values, kBlockColumns).get(0);
    const Floats<Isa> factor(kLargestInt8 / greatest);  // 32-bit NEON has no exact division.
    Floats<Isa> sums[2] = {Floats<Isa>(0.0F), Floats<Isa>(0.0F)};
    SHEARS_UNROLL
    for (size_t i = 0; i < kBlockColumns; i += kLanes<Isa>) {
      const Floats<Isa> rounded = xsimd::nearbyint(load<Isa>(values + i) * factor);
      Isa::store(&block.values[i], rounded);
      sums[i / kHalf] += rounded;
    }
    const float first = lane_sum<Isa>(sums[0]).get(0);
    const float second = lane_sum<Isa>(sums[1]).get(0);
    // A sum is NaN if any value was not finite, and the zero passes that on to the scale.
    const float scale = greatest * (1 / kLargestInt8) + 0 * (first + second);
    block.scale = scale;
    block.sum = scale * (first + second);
    block.half_sums[0] = scale * first;
    block.half_sums[1] = scale * second;
  }
}

}  // namespace shears::simd
