// Kernels that pass over one vector: norms, rotations and activations.
#pragma once

#include <bit>

#include "kernels/simd/common.h"

namespace shears::simd {

template <class Isa>
SHEARS_KERNEL float rms_norm(const float* input, const float* gains, size_t size, float epsilon,
                             float* output) {
  Floats<Isa> squares(0.0F);
  for (size_t i = 0; i < size; i += kLanes<Isa>) {
    squares = Isa::fma(load<Isa>(input + i), load<Isa>(input + i), squares);
  }
  const float mean = lane_sum<Isa>(squares).get(0) / static_cast<float>(size);
  const Floats<Isa> factor(1 / __builtin_sqrtf(mean + epsilon));
  for (size_t i = 0; i < size; i += kLanes<Isa>) {
    (load<Isa>(input + i) * factor * load<Isa>(gains + i)).store_unaligned(output + i);
  }
  return mean;
}

template <class Isa>
SHEARS_KERNEL void rope(const float* input, const float* cosines, const float* sines, size_t size,
                        float* output) {
  for (size_t i = 0; i < size; i += kLanes<Isa>) {
    const Floats<Isa> values = load<Isa>(input + i);
    Isa::fma(Isa::swap_pairs(values), load<Isa>(sines + i), values * load<Isa>(cosines + i))
        .store_unaligned(output + i);
  }
}

// The Hadamard matrix of one vector's size.
template <class Isa>
struct HadamardSigns {
  consteval HadamardSigns() {
    for (size_t i = 0; i < kLanes<Isa>; ++i) {
      for (size_t j = 0; j < kLanes<Isa>; ++j) rows[i][j] = std::popcount(i & j) % 2 == 0 ? 1 : -1;
    }
  }
  float rows[kLanes<Isa>][kLanes<Isa>];
};

template <class Isa>
SHEARS_KERNEL void hadamard(float* values, size_t size) {
  static constexpr HadamardSigns<Isa> kSigns;
  const size_t run = size_t{1} << std::countr_zero(size);
  const Floats<Isa> norm(1 / __builtin_sqrtf(static_cast<float>(run)));
  // Within a vector a small matrix product needs no shuffles. Between vectors, butterflies do.
  for (size_t i = 0; i < size; i += kLanes<Isa>) {
    Floats<Isa> sum(0.0F);
    SHEARS_UNROLL
    for (size_t lane = 0; lane < kLanes<Isa>; ++lane) {
      sum = Isa::fma(Floats<Isa>(values[i + lane]), load<Isa>(kSigns.rows[lane]), sum);
    }
    (sum * norm).store_unaligned(values + i);
  }
  for (size_t distance = kLanes<Isa>; distance < run; distance *= 2) {
    for (size_t i = 0; i < size; i += kLanes<Isa>) {
      if ((i & distance) != 0) continue;
      const Floats<Isa> first = load<Isa>(values + i);
      const Floats<Isa> second = load<Isa>(values + i + distance);
      (first + second).store_unaligned(values + i);
      (first - second).store_unaligned(values + i + distance);
    }
  }
}

template <class Isa>
SHEARS_KERNEL void center(const float* input, size_t size, float* output) {
  Floats<Isa> sum(0.0F);
  for (size_t i = 0; i < size; i += kLanes<Isa>) sum = sum + load<Isa>(input + i);
  const Floats<Isa> mean(lane_sum<Isa>(sum).get(0) / static_cast<float>(size));
  for (size_t i = 0; i < size; i += kLanes<Isa>) {
    (load<Isa>(input + i) - mean).store_unaligned(output + i);
  }
}

template <class Isa, class Function>
void activate(float* values, const float* factors, size_t size, Function function) {
  for (size_t i = 0; i < size; i += kLanes<Isa>) {
    const Floats<Isa> result = function(load<Isa>(values + i));
    (factors == nullptr ? result : result * load<Isa>(factors + i)).store_unaligned(values + i);
  }
}

template <class Isa>
Floats<Isa> times_sigmoid(Floats<Isa> value, Floats<Isa> of) {
  return value / (Floats<Isa>(1.0F) + exp<Isa>(clamp<Isa>(-of, -60, 60)));
}

template <class Isa>
SHEARS_KERNEL void silu(float* values, const float* factors, size_t size) {
  activate<Isa>(values, factors, size, [](Floats<Isa> x) { return times_sigmoid<Isa>(x, x); });
}

template <class Isa>
SHEARS_KERNEL void gelu(float* values, const float* factors, size_t size) {
  activate<Isa>(values, factors, size, [](Floats<Isa> x) {
    const Floats<Isa> slope = Isa::fma(x * x, Floats<Isa>(kGeluCubic), Floats<Isa>(kGeluLinear));
    return times_sigmoid<Isa>(x, x * slope);
  });
}

template <class Isa>
SHEARS_KERNEL void relu(float* values, const float* factors, size_t size) {
  activate<Isa>(values, factors, size, [](Floats<Isa> x) {
    const Floats<Isa> zero(0.0F);
    return xsimd::select(x < zero, zero, x);
  });
}

template <class Isa>
SHEARS_KERNEL void sigmoid(float* values, const float* factors, size_t size) {
  activate<Isa>(values, factors, size,
                [](Floats<Isa> x) { return times_sigmoid<Isa>(Floats<Isa>(1.0F), x); });
}

// tanh(x) = 2 sigmoid(2x) - 1
template <class Isa>
SHEARS_KERNEL void soft_cap(float* values, size_t size, float cap) {
  activate<Isa>(values, nullptr, size, [=](Floats<Isa> x) {
    return times_sigmoid<Isa>(Floats<Isa>(2 * cap), x * Floats<Isa>(2 / cap)) - Floats<Isa>(cap);
  });
}

template <class Isa>
SHEARS_KERNEL void add_scaled(const float* input, float factor, size_t size, float* output) {
  for (size_t i = 0; i < size; i += kLanes<Isa>) {
    Isa::fma(Floats<Isa>(factor), load<Isa>(input + i), load<Isa>(output + i))
        .store_unaligned(output + i);
  }
}

}  // namespace shears::simd
