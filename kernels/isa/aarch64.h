// The primitives that every 64-bit ARM core has.
#pragma once

#ifndef __aarch64__
#error "Compile this file for aarch64."
#endif

#include "kernels/isa/arm.h"

namespace shears {
namespace {

struct Aarch64 : Arm<xsimd::neon64> {
  static constexpr simd::TileShape kCodeTile{.rows = 4, .sums = 8};
  static constexpr size_t kVectorsForOne = 4;
  static constexpr size_t kVectorsForFew = 2;

  static Ints look_up(const int8_t* table, Ints indices) {
    return vreinterpretq_s32_s8(vqtbl1q_s8(vld1q_s8(table), vreinterpretq_u8_s32(indices)));
  }
};

// For kernels that the Cortex-A53 and A55 run.
struct InOrder : Aarch64 {
  template <class Value>
  static void have_ready(Value value) {
    if constexpr (std::is_class_v<Value>) {
      using Vectors = std::array<int32x4_t, sizeof(Value) / sizeof(int32x4_t)>;
      SHEARS_UNROLL
      for (const int32x4_t vector : std::bit_cast<Vectors>(value)) have_ready(vector);
    } else {
      asm volatile("" : : "w"(value));
    }
  }
};

}  // namespace
}  // namespace shears
