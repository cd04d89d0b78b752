// The table of the vector kernels for one ISA.
#pragma once

#include "kernels/simd/block_product.h"
#include "kernels/simd/code_product.h"
#include "kernels/simd/float_product.h"
#include "kernels/simd/importance.h"
#include "kernels/simd/peaks.h"
#include "kernels/simd/planes.h"
#include "kernels/simd/recurrence.h"
#include "kernels/simd/slots.h"
#include "kernels/simd/vectors.h"
#include "kernels/tables.h"

namespace shears::simd {

template <class Isa, class Element>
consteval SlotKernels slot_kernels() {
  return {write_key<Isa, Element>, write_value<Isa, Element>, read_keys<Isa, Element>,
          score<Isa, Element>, weighted_sum<Isa, Element>};
}

// `IsaForMany` multiplies quantized weights by many tokens.
template <class Isa, class IsaForMany = Isa>
consteval Kernels make_table(const char* isa, const char* name) {
  return {
      .isa = isa,
      .name = name,
      .quantize = quantize<Isa>,
      .multiply = for_each_type([]<class Block>(Block) -> Multiply* {
        if constexpr (kIsFloat<Block>) {
          return multiply_floats<Isa, Block>;
        } else {
          return multiply_blocks<Isa, Block, IsaForMany>;
        }
      }),
      .widen = {widen<Isa, float>, widen<Isa, Half>, widen<Isa, Bfloat>},
      .join_planes = join_planes<Isa>,
      .find_ceiling = find_ceiling<Isa>,
      .slots = {slot_kernels<Isa, float>(), slot_kernels<Isa, Half>(), slot_kernels<Isa, int8_t>(),
                slot_kernels<Isa, Packed<6>>(), slot_kernels<Isa, Packed<4>>()},
      .round_rows = round_rows<Isa>,
      .multiply_codes = code_kernels<Isa>(),
      .offset_scores = offset_scores<Isa>,
      .softmax = softmax<Isa>,
      .moments = moments<Isa>,
      .count_hits = count_hits<Isa>,
      .sum_attention = sum_attention<Isa>,
      .peak_attention = peak_attention<Isa>,
      .find_cutoff = find_cutoff<Isa>,
      .convolve = convolve<Isa>,
      .delta_rule = delta_rule<Isa>,
      .rms_norm = rms_norm<Isa>,
      .rope = rope<Isa>,
      .hadamard = hadamard<Isa>,
      .center = center<Isa>,
      .silu = silu<Isa>,
      .gelu = gelu<Isa>,
      .relu = relu<Isa>,
      .sigmoid = sigmoid<Isa>,
      .soft_cap = soft_cap<Isa>,
      .add_scaled = add_scaled<Isa>,
      .peak_read = peak_read<Isa>,
      .peak_macs = peak_macs<Isa>,
  };
}

template <class Isa>
consteval ByteKernels make_byte_table() {
  return {for_each_quantized_type([]<class Block>(Block) { return multiply_blocks<Isa, Block>; }),
          code_kernels<Isa>(), peak_macs<Isa>};
}

}  // namespace shears::simd
