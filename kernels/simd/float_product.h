// Products in floating point: the register tile that weights, keys and values all go through.
#pragma once

#include <algorithm>

#include "kernels/simd/common.h"

namespace shears::simd {

template <class Isa>
inline constexpr size_t kPanelVectors = kPanelRows / kLanes<Isa>;

template <class Element>
inline constexpr size_t kBits = 8 * sizeof(Element);
template <size_t Bits>
inline constexpr size_t kBits<Packed<Bits>> = Bits;

// Calls `emit(r, v, sum)` with the sum over k of left[r][k] * right(k, v), added in order of k.
// `depth` is a multiple of 16. The tile prefetches as if it read its elements in order from
// `stream`, so that the tiles of a matrix between them ask for all of it.
template <class Isa, size_t Rows, size_t Vectors, class Element, class Right, class Emit>
void multiply_tile(const float* left, size_t stride, size_t depth, const Element* stream,
                   Right right, Emit emit) {
  // The rows by which factors are loaded early.
  constexpr size_t kAhead = kRunsInOrder<Isa> ? std::min<size_t>(2, Rows) : 0;
  constexpr size_t kRun = 16;
  constexpr size_t kStepBytes = Vectors * kLanes<Isa> * kBits<Element> / 8;
  Floats<Isa> sums[Rows][Vectors];
  SHEARS_UNROLL
  for (size_t i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = Floats<Isa>(0.0F);

  for (size_t run = 0; run < depth; run += kRun) {
    wake_prefetcher<kRun * kStepBytes>(stream);
#pragma GCC unroll 1
    for (size_t k = run; k < run + kRun; ++k, stream += kStepBytes / sizeof(Element)) {
      prefetch_next_page<kStepBytes>(stream);  // A burst of these would stall the arithmetic.
      float factors[Rows];
      SHEARS_UNROLL
      for (size_t r = 0; r != kAhead; ++r) factors[r] = left[r * stride + k];
      Floats<Isa> columns[Vectors];
      SHEARS_UNROLL
      for (size_t v = 0; v < Vectors; ++v) columns[v] = right(k, v);
      SHEARS_UNROLL
      for (size_t r = 0; r < Rows; ++r) {
        if (r + kAhead < Rows) factors[r + kAhead] = left[(r + kAhead) * stride + k];
        if constexpr (kRunsInOrder<Isa>) Isa::have_ready(factors[std::min(r + kAhead, Rows - 1)]);
        SHEARS_UNROLL
        for (size_t v = 0; v < Vectors; ++v)
          sums[r][v] = Isa::fma(Floats<Isa>(factors[r]), columns[v], sums[r][v]);
      }
    }
  }

  SHEARS_UNROLL
  for (size_t i = 0; i < Rows * Vectors; ++i) {
    emit(i / Vectors, i % Vectors, sums[i / Vectors][i % Vectors]);
  }
}

template <class Isa>
void store_product(const Product& job, size_t token, size_t row, Floats<Isa> sum) {
  float* output = job.output + token * job.output_stride + row;
  (job.accumulate ? load<Isa>(output) + sum : sum).store_unaligned(output);
}

template <class Isa, class Element>
SHEARS_KERNEL void multiply_floats(const Product& job) {
  const auto* panel = reinterpret_cast<const Element*>(job.panel);
  for_each_piece<Isa::kFloatTile.rows>(0, job.tokens, [&]<size_t Tokens>(size_t token) {
    constexpr size_t kVectors = tile_vectors(Isa::kFloatTile, Tokens, kPanelVectors<Isa>);
    const float* input = static_cast<const float*>(job.input) + token * job.input_stride;
    // The logits of a chunk outgrow the caches, and each token's lie pages from the next one's.
    for (size_t t = token; t < token + Tokens; ++t) {
      prefetch<Fetch::to_write, kPanelRows * sizeof(float)>(job.output + t * job.output_stride);
    }
    for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes<Isa>) {
      multiply_tile<Isa, Tokens, kVectors>(
          input, job.input_stride, job.columns, panel + row * job.columns,
          [&](size_t column, size_t v) {
            return load<Isa>(panel + column * kPanelRows + row + v * kLanes<Isa>);
          },
          [&](size_t t, size_t v, Floats<Isa> sum) {
            store_product<Isa>(job, token + t, row + v * kLanes<Isa>, sum);
          });
    }
  });
}

template <class Isa, class Element>
SHEARS_KERNEL void widen(const std::byte* panel, size_t columns, float* output, size_t stride) {
  const auto* elements = reinterpret_cast<const Element*>(panel);
  for (size_t column = 0; column < columns; ++column, elements += kPanelRows, output += stride) {
    for (size_t row = 0; row < kPanelRows; row += kLanes<Isa>) {
      load<Isa>(elements + row).store_unaligned(output + row);
    }
  }
}

}  // namespace shears::simd
