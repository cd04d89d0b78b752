// The primitives that every 64-bit ARM core has.
#pragma once

#ifndef __aarch64__
#error "Compile this file for aarch64."
#endif

#include "kernels/isa/arm.h"

namespace shears {
namespace {

struct Aarch64 : Arm<xsimd::neon64> {
  static Ints look_up(const int8_t* table, Ints indices) {
    return vreinterpretq_s32_s8(vqtbl1q_s8(vld1q_s8(table), vreinterpretq_u8_s32(indices)));
  }
};

}  // namespace
}  // namespace shears
