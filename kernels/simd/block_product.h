// Products of quantized weights and 8-bit activations.
//
// Weights of any type are unpacked into Groups, which one product multiplies. A few tokens take
// each Group straight from the registers. Many share a panel that is first unpacked into scratch.
//
// A Group is multiplied in steps of two quads of columns. An ISA's Dot<Bits> supplies:
//
//   Sum, zero()                      a running integer sum for each lane's row
//   Weights, prepare(first, second)  the codes of a step, made ready once for all tokens
//   add(sum, weights, first, second) adds their product with one token's two quads
//   total(sum)                       the sums as Ints
//   kBias                            what `prepare` added to every code
#pragma once

#include <cstring>
#include <variant>

#include "kernels/simd/common.h"
#include "kernels/simd/float_product.h"
#include "kernels/simd/unpack.h"

namespace shears::simd {

template <class Isa>
Ints<Isa> spread_quad(const InputBlock& block, size_t quad) {
  int32_t bytes = 0;
  std::memcpy(&bytes, &block.values[quad * kQuad], kQuad);
  return Ints<Isa>(bytes);
}

// The columns that share a scale, in a vector of rows.
template <class Isa, class IntegerDot, size_t Columns, int Zero, bool HasLeast>
struct Group {
  using Dot = IntegerDot;
  static constexpr size_t kSteps = Columns / (2 * kQuad);
  static constexpr size_t kInBlock = kBlockColumns / Columns;  // Of an InputBlock.

  template <class Block>
  void unpack(Lanes<Isa, Block> lanes, size_t index) {
    SHEARS_UNROLL
    for (size_t step = 0; step < kSteps; ++step) {
      const size_t quad = 2 * (index * kSteps + step);
      steps[step] = Dot::prepare(codes(lanes, quad), codes(lanes, quad + 1));
    }
    scale = scales(lanes, index);
    if constexpr (HasLeast) least = leasts(lanes, index);
  }

  // `dot` is the product of the steps with the columns of `input` that are its `part`.
  Floats<Isa> add(Floats<Isa> sum, typename Dot::Sum dot, const InputBlock& input,
                  size_t part) const {
    constexpr auto kOffset = static_cast<float>(Zero + Dot::kBias);
    const Floats<Isa> input_scale(input.scale);
    const Floats<Isa> input_sum(kInBlock == 1 ? input.sum : input.half_sums[part]);
    const Floats<Isa> whole = xsimd::to_float(Ints<Isa>(Dot::total(dot)));
    const Floats<Isa> scaled =
        kOffset == 0 ? whole * input_scale
                     : Isa::fma(whole, input_scale, input_sum * Floats<Isa>(-kOffset));
    sum = Isa::fma(scaled, scale, sum);
    if constexpr (HasLeast) sum = Isa::fma(input_sum, least, sum);
    return sum;
  }

  typename Dot::Weights steps[kSteps];
  Floats<Isa> scale;
  [[no_unique_address]] std::conditional_t<HasLeast, Floats<Isa>, std::monostate> least;
};

template <class Isa, class Block>
using GroupOf = Group<Isa, typename Isa::template Dot<Block::kCoding.bits>, Block::kCoding.group,
                      Block::kCoding.zero, Block::kCoding.has_least>;

// Adds to `sums`, which is [Tokens][Vectors], the products of group `index` of each of those rows.
template <class Isa, size_t Tokens, size_t Vectors, class G>
void add_groups(const G* groups, size_t index, const InputBlock* input, size_t stride,
                Floats<Isa>* sums) {
  using Dot = typename G::Dot;
  const size_t part = index % G::kInBlock;
  input += index / G::kInBlock;

  typename Dot::Sum dots[Tokens][Vectors];
  SHEARS_UNROLL
  for (size_t i = 0; i < Tokens * Vectors; ++i) dots[i / Vectors][i % Vectors] = Dot::zero();

  SHEARS_UNROLL
  for (size_t step = 0; step < G::kSteps; ++step) {
    const size_t quad = 2 * (part * G::kSteps + step);
    typename Dot::Weights weights[Vectors];
    SHEARS_UNROLL
    for (size_t v = 0; v < Vectors; ++v) weights[v] = groups[v].steps[step];
    SHEARS_UNROLL
    for (size_t t = 0; t < Tokens; ++t) {
      const Ints<Isa> first = spread_quad<Isa>(input[t * stride], quad);
      const Ints<Isa> second = spread_quad<Isa>(input[t * stride], quad + 1);
      SHEARS_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        dots[t][v] = Dot::add(dots[t][v], weights[v], first, second);
      }
    }
  }

  SHEARS_UNROLL
  for (size_t i = 0; i < Tokens * Vectors; ++i) {
    const size_t t = i / Vectors;
    const size_t v = i % Vectors;
    sums[i] = groups[v].add(sums[i], dots[t][v], input[t * stride], part);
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

template <class Isa, class Block, size_t MostTokens>
void multiply_few(const Product& job) {
  using G = GroupOf<Isa, Block>;
  constexpr size_t kAcross = kPanelVectors<Isa>;
  const size_t tokens = MostTokens == 1 ? 1 : job.tokens;
  const auto* input = static_cast<const InputBlock*>(job.input);
  // The output may be in another core's cache, and a thread takes no new work until it is stored.
  prefetch<Fetch::to_write, kPanelRows * sizeof(float)>(job.output);
  Floats<Isa> sums[MostTokens * kAcross];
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
  for_each_piece<Isa::kIntegerTile.rows>(0, job.tokens, [&]<size_t Tokens>(size_t token) {
    constexpr size_t kVectors = tile_vectors(Isa::kIntegerTile, Tokens, kAcross);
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
SHEARS_KERNEL void multiply_blocks(const Product& job) {
  using G = GroupOf<Isa, Block>;
  static_assert(sizeof(G) <= Block::kCoding.group * kLanes<Isa> * kUnpackedBytes);
  if (job.tokens == 1) return multiply_few<Isa, Block, 1>(job);
  if (job.tokens <= kFewTokens) return multiply_few<Isa, Block, kFewTokens>(job);
  auto* groups = reinterpret_cast<G*>(job.scratch);
  for_each_group<Isa, Block>(job, [&](const G& group, size_t index, size_t v) {
    groups[index * kPanelVectors<Isa> + v] = group;
  });
  multiply_groups<Isa>(job, groups);
}

template <class Isa>
SHEARS_KERNEL void quantize(const float* values, size_t columns, InputBlock* blocks) {
  constexpr size_t kHalf = kBlockColumns / 2;
  for (size_t b = 0; b < columns / kBlockColumns; ++b, values += kBlockColumns) {
    InputBlock& block = blocks[b];
    const Floats<Isa> greatest = greatest_magnitude<Isa>(values, kBlockColumns);
    const Floats<Isa> factor = Floats<Isa>(kLargestInt8) / greatest;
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
    const float scale = greatest.get(0) * (1 / kLargestInt8) + 0 * (first + second);
    block.scale = scale;
    block.sum = scale * (first + second);
    block.half_sums[0] = scale * first;
    block.half_sums[1] = scale * second;
  }
}

}  // namespace shears::simd
