// From scores to attention, from attention to counts, and from counts to victims.
#pragma once

#include "kernels/simd/common.h"
#include "kernels/simd/slots.h"

namespace shears::simd {

// `if_live(slot, yes, no)` picks for the lanes from that slot on.
template <class Isa, class IfLive>
void softmax_rows(float* scores, size_t rows, size_t slots, SoftmaxPart* parts, IfLive if_live) {
  const Floats<Isa> zero(0.0F);
  const Floats<Isa> floor(-kSoftmaxRange);
  for (size_t row = 0; row < rows; ++row, scores += kBlockSlots) {
    Floats<Isa> peak(kNoPeak);
    for (size_t slot = 0; slot < slots; slot += kLanes<Isa>) {
      peak = if_live(slot, xsimd::max(peak, load<Isa>(scores + slot)), peak);
    }
    peak = lane_max<Isa>(peak);

    Floats<Isa> sum = zero;
    for (size_t slot = 0; slot < slots; slot += kLanes<Isa>) {
      const Floats<Isa> below = load<Isa>(scores + slot) - peak;
      const Floats<Isa> weight =
          if_live(slot, xsimd::select(below < floor, zero, exp<Isa>(below)), zero);
      weight.store_unaligned(scores + slot);
      sum += weight;
    }
    parts[row] = {peak.get(0), lane_sum<Isa>(sum).get(0)};
  }
}

template <class Isa>
SHEARS_KERNEL void softmax(float* scores, size_t rows, const TileMask* live, size_t tiles,
                           SoftmaxPart* parts) {
  using F = Floats<Isa>;
  unsigned free = 0;
  for (size_t tile = 0; tile < tiles; ++tile) free |= live[tile] ^ 0xffffU;
  const size_t slots = tiles * kTileSlots;
  // Most blocks are full, and then no lane needs a mask.
  if (free == 0)
    return softmax_rows<Isa>(scores, rows, slots, parts, [](size_t, F yes, F) { return yes; });
  softmax_rows<Isa>(scores, rows, slots, parts, [&](size_t slot, F yes, F no) {
    return Isa::pick(lane_bits<Isa>(live, slot), yes, no);
  });
}

template <class Isa>
SHEARS_KERNEL void moments(const float* weights, size_t rows, const TileMask* among, size_t tiles,
                           Moments* moments) {
  using F = Floats<Isa>;
  for_each_piece<3>(0, rows, [&]<size_t Rows>(size_t first) {
    F sums[Rows];
    F squares[Rows];
    SHEARS_UNROLL
    for (size_t r = 0; r < Rows; ++r) sums[r] = squares[r] = F(0.0F);
    for (size_t slot = 0; slot < tiles * kTileSlots; slot += kLanes<Isa>) {
      const F counted = Isa::pick(lane_bits<Isa>(among, slot), F(1.0F), F(0.0F));
      SHEARS_UNROLL
      for (size_t r = 0; r < Rows; ++r) {
        const F weight = load<Isa>(weights + (first + r) * kBlockSlots + slot) * counted;
        sums[r] += weight;
        squares[r] = Isa::fma(weight, weight, squares[r]);
      }
    }
    SHEARS_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      moments[first + r] = {lane_sum<Isa>(sums[r]).get(0), lane_sum<Isa>(squares[r]).get(0)};
    }
  });
}

// Folds the attention that each row gave to a vector of slots into `start(slot)`, with `op`, and
// calls `finish(slot, result)`.
template <class Isa, class Start, class Op, class Finish>
void fold_rows(const BlockAttention attention, Start start, Op op, Finish finish) {
  const size_t vectors = attention.tiles * kTileSlots / kLanes<Isa>;
  for_each_piece<8>(0, vectors, [&]<size_t Vectors>(size_t first) {
    Floats<Isa> states[Vectors];
    SHEARS_UNROLL
    for (size_t v = 0; v < Vectors; ++v) states[v] = start((first + v) * kLanes<Isa>);
    for (size_t row = 0; row < attention.rows; ++row) {
      const float* weights = attention.weights + row * kBlockSlots + first * kLanes<Isa>;
      const Floats<Isa> share(attention.shares[row]);
      SHEARS_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        states[v] = op(states[v], load<Isa>(weights + v * kLanes<Isa>) * share);
      }
    }
    SHEARS_UNROLL
    for (size_t v = 0; v < Vectors; ++v) finish((first + v) * kLanes<Isa>, states[v]);
  });
}

template <class Isa>
SHEARS_KERNEL void count_hits(const BlockAttention& attention, float threshold, float worth,
                              float* counts) {
  using F = Floats<Isa>;
  fold_rows<Isa>(
      attention, [](size_t) { return F(0.0F); },
      [&](F hits, F given) { return xsimd::select(given > F(threshold), hits + F(1.0F), hits); },
      [&](size_t slot, F hits) {
        (load<Isa>(counts + slot) + hits * F(worth)).store_unaligned(counts + slot);
      });
}

template <class Isa, class Op>
void fold_into(const BlockAttention& attention, float* states, Op op) {
  fold_rows<Isa>(
      attention, [&](size_t slot) { return load<Isa>(states + slot); }, op,
      [&](size_t slot, Floats<Isa> state) { state.store_unaligned(states + slot); });
}

template <class Isa>
SHEARS_KERNEL void sum_attention(const BlockAttention& attention, float* totals) {
  fold_into<Isa>(attention, totals, [](auto total, auto given) { return total + given; });
}

template <class Isa>
SHEARS_KERNEL void peak_attention(const BlockAttention& attention, float* peaks) {
  fold_into<Isa>(attention, peaks,
                 [](auto peak, auto given) { return xsimd::select(given > peak, given, peak); });
}

// How many of `slots` pass `test(first slot of a vector)`.
template <class Isa, class Test>
size_t count_slots(size_t slots, Test test) {
  Ints<Isa> count(0);
  for (size_t slot = 0; slot < slots; slot += kLanes<Isa>) {
    count = xsimd::select(test(slot), count + Ints<Isa>(1), count);
  }
  return static_cast<size_t>(lane_sum<Isa>(xsimd::to_float(count)).get(0));
}

// The greatest value that `holds` for, given that it holds for zero and for all below such a value.
// It has no more bits than `max`.
template <class Isa, class Holds>
int32_t greatest_where(uint32_t max, Holds holds) {
  int32_t value = 0;
  for (auto bit = static_cast<int32_t>(std::bit_floor(max)); bit != 0; bit >>= 1) {
    if (holds(Ints<Isa>(value | bit))) value |= bit;
  }
  return value;
}

// Bisection takes the same time for any number of victims and any order of the slots.
template <class Isa>
SHEARS_KERNEL Cutoff find_cutoff(const int32_t* ranks, const int32_t* ages, size_t slots,
                                 size_t victims) {
  const auto rank_at = [&](size_t slot) { return Ints<Isa>::load_unaligned(ranks + slot); };
  const auto ranked_below = [&](Ints<Isa> rank) {
    return count_slots<Isa>(slots, [&](size_t slot) { return rank_at(slot) < rank; });
  };
  const int32_t rank =
      greatest_where<Isa>(INT32_MAX, [&](Ints<Isa> r) { return ranked_below(r) < victims; });

  const size_t tied_victims = victims - ranked_below(Ints<Isa>(rank));
  Ints<Isa> age_bits(0);
  for (size_t slot = 0; slot < slots; slot += kLanes<Isa>) {
    age_bits |= Ints<Isa>::load_unaligned(ages + slot);
  }
  const int32_t age = greatest_where<Isa>(lane_or<Isa>(age_bits), [&](Ints<Isa> min) {
    return tied_victims <= count_slots<Isa>(slots, [&](size_t slot) {
             return (rank_at(slot) == Ints<Isa>(rank)) &
                    (min <= Ints<Isa>::load_unaligned(ages + slot));
           });
  });
  return {rank, age};
}

}  // namespace shears::simd
