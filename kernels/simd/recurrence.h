// The mixers of recurrent layers: a short convolution, and the gated delta rule.
#pragma once

#include "kernels/simd/common.h"

namespace shears::simd {

template <class Isa>
SHEARS_KERNEL void convolve(const Convolution& given) {
  const Convolution job = given;  // No store can change this copy.
  for (size_t i = 0; i < job.channels; i += kLanes<Isa>) {
    const size_t group = i / kChannelGroup;
    const float* taps = job.taps + group * kTaps * kChannelGroup + i % kChannelGroup;
    float* history = job.history + group * (kTaps - 1) * kChannelGroup + i % kChannelGroup;
    Floats<Isa> input = load<Isa>(job.values + i);
    if (job.before != nullptr) input = input * load<Isa>(job.before + i);
    Floats<Isa> sum = input * load<Isa>(taps + (kTaps - 1) * kChannelGroup);
    SHEARS_UNROLL
    for (size_t age = 1; age < kTaps; ++age) {
      const size_t place = (kTaps - 1 - age) * kChannelGroup;
      const Floats<Isa> older = load<Isa>(history + place);
      input.store_unaligned(history + place);
      input = older;
      sum = Isa::fma(input, load<Isa>(taps + place), sum);
    }
    if (job.after != nullptr) sum = sum * load<Isa>(job.after + i);
    sum.store_unaligned(job.values + i);
  }
}

// The columns of a head's state are independent. So a few vectors of them go through all tokens,
// while they stay in the nearest cache. One pass over them updates them, reads them with the query,
// and reads them with the next token's key, exactly as a pass of its own would.
template <class Isa, size_t Vectors>
void delta_rule_columns(const DeltaRule& job, size_t first_channel) {
  using F = Floats<Isa>;
  const size_t size = job.head_size;
  float* columns[Vectors];
  F remembered[Vectors];
  SHEARS_UNROLL
  for (size_t v = 0; v < Vectors; ++v) {
    const size_t channel = first_channel + v * kLanes<Isa>;
    columns[v] =
        job.state + channel / kChannelGroup * size * kChannelGroup + channel % kChannelGroup;
    remembered[v] = F(0.0F);
  }
  for (size_t i = 0; i < size; ++i) {
    SHEARS_UNROLL
    for (size_t v = 0; v < Vectors; ++v) {
      const F state = load<Isa>(columns[v] + i * kChannelGroup);
      remembered[v] = Isa::fma(F(job.keys[i]), state, remembered[v]);
    }
  }

  for (size_t token = 0; token < job.tokens; ++token) {
    const float* query = job.queries + token * job.stride;
    const float* key = job.keys + token * job.stride;
    const float* next_key = token + 1 < job.tokens ? key + job.stride : key;
    float* values = job.values + token * job.stride + first_channel;
    const F decay(job.decays[token]);
    F deltas[Vectors];
    F outputs[Vectors];
    SHEARS_UNROLL
    for (size_t v = 0; v < Vectors; ++v) {
      const F value = load<Isa>(values + v * kLanes<Isa>);
      deltas[v] = F(job.strengths[token]) * (value - decay * remembered[v]);
      outputs[v] = remembered[v] = F(0.0F);
    }
    for (size_t i = 0; i < size; ++i) {
      const F own_key(key[i]);
      const F own_query(query[i]);
      const F own_next_key(next_key[i]);
      SHEARS_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        float* place = columns[v] + i * kChannelGroup;
        const F state = Isa::fma(own_key, deltas[v], decay * load<Isa>(place));
        state.store_unaligned(place);
        outputs[v] = Isa::fma(own_query, state, outputs[v]);
        remembered[v] = Isa::fma(own_next_key, state, remembered[v]);
      }
    }
    SHEARS_UNROLL
    for (size_t v = 0; v < Vectors; ++v) outputs[v].store_unaligned(values + v * kLanes<Isa>);
  }
}

template <class Isa>
SHEARS_KERNEL void delta_rule(const DeltaRule& given) {
  const DeltaRule job = given;
  // Each vector of columns takes three registers.
  constexpr size_t kVectors = Isa::kFloatTile.sums >= 24 ? 4 : 2;
  for_each_piece<kVectors>(0, job.head_size / kLanes<Isa>, [&]<size_t Vectors>(size_t first) {
    delta_rule_columns<Isa, Vectors>(job, first * kLanes<Isa>);
  });
}

}  // namespace shears::simd
