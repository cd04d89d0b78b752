// Products of quantized weights and 8-bit activations.
//
// Weights of any type are unpacked into Groups, which one product multiplies. One token takes each
// step as it is unpacked, and a few take each Group from the registers, so both keep pace with
// memory. Many share a panel that is first unpacked into scratch. All give the same bits.
//
// A Group is multiplied in steps of two quads of columns. An ISA's Dot<Bits> supplies:
//
//   Weights, prepare(first, second, zero)  a step's codes, made ready once for all tokens
//   excess(zero)                           by how much those exceed the codes less their zero
//   kTile                                  the register tile for many tokens
//   kTokens                                how many tokens it takes at once
//   Input(step, next token's step)         a step of those tokens
//   Sum, zero(), kSumSteps                 running integer sums, and the steps that they can hold
//   add(sum, weights, input)               adds the products of a step
//   total(sum, token)                      one token's sums, as Ints
//   sum_of<Count>(columns)                 their sum in every lane, if there is no excess
//
// One that orders a tile's instructions itself has these in place of those from kTokens on:
//
//   arrange(steps)                         reorders a Group's prepared steps to suit it
//   multiply<Vectors>(...)                 does what multiply_steps does
#pragma once

#include <algorithm>
#include <array>
#include <tuple>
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

// What turns the integer sums of a group into floats.
template <class Isa, int Excess, bool HasMin>
struct Factors {
  template <class Block>
  static Factors of(Lanes<Isa, Block> lanes, size_t index) {
    Factors factors{scales(lanes, index), {}};
    if constexpr (HasMin) factors.min = leasts(lanes, index);
    return factors;
  }

  // A dot product's two steps into a sum: by its input's factors, and then by these.
  static Floats<Isa> by_input(Floats<Isa> dot, float input_scale, float input_sum) {
    if constexpr (Excess == 0) return dot * Floats<Isa>(input_scale);
    return Isa::fma(dot, Floats<Isa>(input_scale),
                    Floats<Isa>(input_sum) * Floats<Isa>(static_cast<float>(-Excess)));
  }
  Floats<Isa> add(Floats<Isa> sum, Floats<Isa> dot, float input_sum) const {
    sum = Isa::fma(dot, scale, sum);
    if constexpr (HasMin) sum = Isa::fma(Floats<Isa>(input_sum), min, sum);
    return sum;
  }

  Floats<Isa> scale;
  [[no_unique_address]] std::conditional_t<HasMin, Floats<Isa>, std::monostate> min;
};

// The columns that share a scale, in a vector of rows.
template <class Isa, class IntegerDot, size_t Columns, int Excess, bool HasMin>
struct Group {
  using Dot = IntegerDot;
  using Scaling = Factors<Isa, Excess, HasMin>;
  static constexpr size_t kSteps = Columns / kStepColumns;
  static constexpr size_t kInBlock = kBlockColumns / Columns;  // Of an InputBlock.
  static constexpr int kKept = 0;

  template <class Packed>
  void unpack(const Packed& packed) {
    SHEARS_UNROLL
    for (size_t i = 0; i < kSteps; ++i) steps[i] = packed.step(i);
    if constexpr (OrdersItsTile<Dot>) Dot::arrange(steps);
    scaling = packed.factors();
  }
  const typename Dot::Weights& step(size_t i) const { return steps[i]; }
  const Scaling& factors() const { return scaling; }

  typename Dot::Weights steps[kSteps];
  Scaling scaling;
};

template <class Isa, class Block, class Dot = typename Isa::template Dot<Block::kCoding.bits>>
using GroupOf =
    Group<Isa, Dot, Block::kCoding.group, Dot::excess(Block::kCoding.zero), Block::kCoding.has_min>;

// A Group as it lies in a panel: number `index` of its block. Its codes keep `Kept` of their zero
// point, which is then taken from their sums.
template <class Isa, class Block, int Kept = 0>
struct PackedGroup {
  using Unpacked = GroupOf<Isa, Block>;
  using Dot = typename Unpacked::Dot;
  using Scaling = typename Unpacked::Scaling;
  static constexpr size_t kSteps = Unpacked::kSteps;
  static constexpr size_t kInBlock = Unpacked::kInBlock;
  static constexpr int kKept = Kept;

  typename Dot::Weights step(size_t i) const {
    const size_t quad = 2 * (index * kSteps + i);
    return Dot::prepare(codes(lanes, quad), codes(lanes, quad + 1), Block::kCoding.zero - Kept);
  }
  Scaling factors() const { return Scaling::of(lanes, index); }

  Lanes<Isa, Block> lanes;
  size_t index;
};

// Hides where a pointer came from. GCC would work out each token's address anew for every load.
template <class T>
T* in_register(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// The same block of several tokens.
template <size_t Tokens>
using Inputs = std::array<const InputBlock*, Tokens>;

// Sets `totals`, which is [Tokens][Vectors], to the products of `groups` with each token's columns
// from `first`.
template <class Isa, size_t Vectors, class G, size_t Tokens>
void multiply_steps(const G* groups, const Inputs<Tokens>& inputs, size_t first,
                    Ints<Isa>* totals) {
  using Dot = typename G::Dot;
  constexpr size_t kSets = (Tokens + Dot::kTokens - 1) / Dot::kTokens;
  typename Dot::Sum dots[kSets * Vectors];
  SHEARS_UNROLL
  for (size_t turn = 0; turn < G::kSteps; ++turn) {
    // Steps 0 and 2 of a block of nibbles come from the same bytes, and so do 1 and 3.
    const size_t step = G::kSteps == 4 ? turn / 2 + turn % 2 * 2 : turn;
    const size_t column = first + step * kStepColumns;
    typename Dot::Weights weights[Vectors];
    SHEARS_UNROLL
    for (size_t v = 0; v < Vectors; ++v) weights[v] = groups[v].step(step);
    have_ready<Isa>(weights);
    SHEARS_UNROLL
    for (size_t set = 0; set < kSets; ++set) {
      const size_t t = set * Dot::kTokens;
      const typename Dot::Input columns(&inputs[t]->values[column],
                                        &inputs[std::min(t + 1, Tokens - 1)]->values[column]);
      SHEARS_UNROLL
      for (size_t v = 0, i = set * Vectors; v < Vectors; ++v, ++i) {
        dots[i] = Dot::add(turn % Dot::kSumSteps == 0 ? Dot::zero() : dots[i], weights[v], columns);
      }
    }
    have_ready<Isa>(dots);
    if ((turn + 1) % Dot::kSumSteps != 0 && turn + 1 < G::kSteps) continue;
    SHEARS_UNROLL
    for (size_t i = 0; i < Tokens * Vectors; ++i) {
      const size_t t = i / Vectors;
      const Ints<Isa> total =
          Dot::total(dots[t / Dot::kTokens * Vectors + i % Vectors], t % Dot::kTokens);
      totals[i] = turn < Dot::kSumSteps ? total : totals[i] + total;
    }
  }
}

// Adds to `sums`, which is [Tokens][Vectors], the products of `groups` with that `part` of each
// input.
template <class Isa, size_t Vectors, class G, size_t Tokens>
void add_groups(const G* groups, const Inputs<Tokens>& inputs, size_t part, Floats<Isa>* sums) {
  const size_t column = part * G::kSteps * kStepColumns;
  Ints<Isa> totals[Tokens * Vectors];
  if constexpr (OrdersItsTile<typename G::Dot>) {
    G::Dot::template multiply<Vectors>(groups, inputs, column, totals);
  } else {
    multiply_steps<Isa, Vectors>(groups, inputs, column, totals);
  }
  if constexpr (G::kKept != 0) {
    static_assert(Tokens == 1);
    const Ints<Isa> sum =
        G::Dot::template sum_of<G::kSteps * kStepColumns>(&inputs[0]->values[column]);
    SHEARS_UNROLL
    for (Ints<Isa>& total : totals) total -= sum * Ints<Isa>(G::kKept);
    have_ready<Isa>(totals);
  }

  const auto input_sum = [&](size_t t) {
    return G::kInBlock == 1 ? inputs[t]->sum : inputs[t]->half_sums[part];
  };
  Floats<Isa> dots[Tokens * Vectors];
  SHEARS_UNROLL
  for (size_t i = 0; i < Tokens * Vectors; ++i) dots[i] = xsimd::to_float(totals[i]);
  have_ready<Isa>(dots);
  typename G::Scaling factors[Vectors];
  SHEARS_UNROLL
  for (size_t v = 0; v < Vectors; ++v) factors[v] = groups[v].factors();
  SHEARS_UNROLL
  for (size_t i = 0; i < Tokens * Vectors; ++i) {
    dots[i] = G::Scaling::by_input(dots[i], inputs[i / Vectors]->scale, input_sum(i / Vectors));
  }
  have_ready<Isa>(factors);
  have_ready<Isa>(dots);
  SHEARS_UNROLL
  for (size_t i = 0; i < Tokens * Vectors; ++i) {
    sums[i] = factors[i % Vectors].add(sums[i], dots[i], input_sum(i / Vectors));
  }
}

// Calls `visit(Vectors packed groups, their index in the row, their first vector of rows)`, in
// order of the index.
template <class Isa, class Block, size_t Vectors, bool ForOne, class Visit>
void for_each_group(const Product& job, Visit visit) {
  constexpr size_t kGroups = Block::kCoding.columns / Block::kCoding.group;
  constexpr size_t kShare = sizeof(PanelBlock<Block>) / kGroups;
  constexpr int kZero = Block::kCoding.zero;
  constexpr int kKept = ForOne && GroupOf<Isa, Block>::Dot::excess(kZero) == 0 ? kZero : 0;
  const auto* panel = reinterpret_cast<const PanelBlock<Block>*>(job.panel);
  const size_t blocks = job.columns / Block::kCoding.columns;
  for (size_t b = 0; b < blocks; ++b) {
    SHEARS_UNROLL
    for (size_t g = 0; g < kGroups; ++g) {
      // A long block's lines are asked for a few at a time, between the arithmetic.
      const auto* share = reinterpret_cast<const std::byte*>(&panel[b]) + g * kShare;
      if constexpr (ForOne) wake_prefetcher<kShare>(share);
      prefetch_next_page<kShare>(share);
#pragma GCC unroll 1
      for (size_t v = 0; v < kPanelVectors<Isa>; v += Vectors) {
        PackedGroup<Isa, Block, kKept> groups[Vectors];
        SHEARS_UNROLL
        for (size_t i = 0; i < Vectors; ++i) groups[i] = {{&panel[b], (v + i) * kLanes<Isa>}, g};
        visit(groups, b * kGroups + g, v);
      }
    }
  }
}

template <class Isa, class Block>
[[gnu::noinline]] SHEARS_KERNEL void multiply_one(const Product& job) {
  constexpr size_t kInBlock = GroupOf<Isa, Block>::kInBlock;
  // The groups of a long block are unrolled, so more vectors would take too much code.
  constexpr size_t kVectors =
      Block::kCoding.columns > kBlockColumns ? Isa::kVectorsForFew : Isa::kVectorsForOne;
  const auto* input = static_cast<const InputBlock*>(job.input);
  // The output may be in another core's cache, and a thread takes no new work until it is stored.
  prefetch<Fetch::to_write, kPanelRows * sizeof(float)>(job.output);
  Floats<Isa> sums[kPanelVectors<Isa>];
  SHEARS_UNROLL
  for (Floats<Isa>& sum : sums) sum = Floats<Isa>(0.0F);
  for_each_group<Isa, Block, kVectors, true>(job, [&](const auto* groups, size_t index, size_t v) {
    add_groups<Isa, kVectors>(groups, Inputs<1>{input + index / kInBlock}, index % kInBlock,
                              &sums[v]);
  });
  SHEARS_UNROLL
  for (size_t v = 0; v < kPanelVectors<Isa>; ++v)
    store_product<Isa>(job, 0, v * kLanes<Isa>, sums[v]);
}

// With up to this many tokens, storing the groups would cost more than it saves.
inline constexpr size_t kFewTokens = 16;

template <class Isa, class Block>
[[gnu::noinline]] SHEARS_KERNEL void multiply_few(const Product& given) {
  using G = GroupOf<Isa, Block>;
  constexpr size_t kAcross = kPanelVectors<Isa>;
  constexpr size_t kVectors = Isa::kVectorsForFew;
  const Product job = given;  // No store can change a copy.
  Floats<Isa> sums[kFewTokens * kAcross];
  for (size_t t = 0; t < job.tokens; ++t) {
    prefetch<Fetch::to_write, kPanelRows * sizeof(float)>(job.output + t * job.output_stride);
    SHEARS_UNROLL
    for (size_t v = 0; v < kAcross; ++v) sums[t * kAcross + v] = Floats<Isa>(0.0F);
  }
  for_each_group<Isa, Block, kVectors, false>(job, [&](const auto* packed, size_t index, size_t v) {
    G groups[kVectors];
    SHEARS_UNROLL
    for (size_t i = 0; i < kVectors; ++i) groups[i].unpack(packed[i]);
    const auto* input = static_cast<const InputBlock*>(job.input) + index / G::kInBlock;
    for (size_t i = v; i < job.tokens * kAcross; i += kAcross, input += job.input_stride) {
      add_groups<Isa, kVectors>(groups, Inputs<1>{input}, index % G::kInBlock, &sums[i]);
    }
  });
  for (size_t i = 0; i < job.tokens * kAcross; ++i) {
    store_product<Isa>(job, i / kAcross, i % kAcross * kLanes<Isa>, sums[i]);
  }
}

// Multiplies Tokens tokens from `token` with Vectors vectors of rows from `first`. With each block
// it asks for one line of the panel's memory, from `ahead` on.
template <class Isa, size_t Tokens, size_t Vectors, class G>
void multiply_group_tile(const Product& job, const G* groups, size_t token, size_t first,
                         size_t ahead) {
  Floats<Isa> sums[Tokens * Vectors];
  SHEARS_UNROLL
  for (Floats<Isa>& sum : sums) sum = Floats<Isa>(0.0F);
  Inputs<Tokens> inputs;
  SHEARS_UNROLL
  for (size_t t = 0; t < Tokens; ++t) {
    inputs[t] = static_cast<const InputBlock*>(job.input) + (token + t) * job.input_stride;
  }
  groups += first;
  for (const size_t end = ahead + job.columns / kBlockColumns * kCacheLine; ahead != end;
       ahead += kCacheLine) {
    if constexpr (!OrdersItsTile<typename G::Dot>)
      prefetch<Fetch::to_read_later, kCacheLine>(job.panel, ahead);
    SHEARS_UNROLL
    for (size_t part = 0; part < G::kInBlock; ++part) {
      add_groups<Isa, Vectors>(groups, inputs, part, sums);
      groups += kPanelVectors<Isa>;
    }
    inputs =
        std::apply([](auto... each) { return Inputs<Tokens>{in_register(each + 1)...}; }, inputs);
  }
  SHEARS_UNROLL
  for (size_t i = 0; i < Tokens * Vectors; ++i) {
    store_product<Isa>(job, token + i / Vectors, (first + i % Vectors) * kLanes<Isa>, sums[i]);
  }
}

// `groups` is [group of columns][vector of rows], and came from a panel of `bytes`. Memory would be
// idle meanwhile, so the first tiles ask for the next panel.
template <class Isa, class G>
[[gnu::noinline]] SHEARS_KERNEL void multiply_groups(const Product& given, const G* groups,
                                                     size_t bytes) {
  constexpr TileShape kTile = G::Dot::kTile;
  constexpr size_t kVectors = tile_vectors(kTile, kTile.rows, kPanelVectors<Isa>);
  const Product job = given;
  size_t ahead = bytes;
  for_each_piece<kTile.rows>(0, job.tokens, [&]<size_t Tokens>(size_t token) {
    for (size_t v = 0; v < kPanelVectors<Isa>; v += kVectors) {
      multiply_group_tile<Isa, Tokens, kVectors>(job, groups, token, v, ahead);
      ahead = std::min(2 * bytes, ahead + job.columns / kBlockColumns * kCacheLine);
    }
  });
}

template <class Isa, class Block>
[[gnu::noinline]] SHEARS_KERNEL void multiply_many(const Product& job) {
  using G = GroupOf<Isa, Block>;
  static_assert(sizeof(G) <= Block::kCoding.group * kLanes<Isa> * kUnpackedBytes);
  auto* groups = reinterpret_cast<G*>(job.scratch);
  for_each_group<Isa, Block, 1, false>(job, [&](const auto* packed, size_t index, size_t v) {
    groups[index * kPanelVectors<Isa> + v].unpack(*packed);
  });
  multiply_groups<Isa>(job, groups,
                       job.columns / Block::kCoding.columns * sizeof(PanelBlock<Block>));
}

template <class Isa, class Block, class IsaForMany = Isa>
void multiply_blocks(const Product& job) {
  if (job.tokens == 1) return multiply_one<Isa, Block>(job);
  if (job.tokens <= kFewTokens) return multiply_few<Isa, Block>(job);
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
