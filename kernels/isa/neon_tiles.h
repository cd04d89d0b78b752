// A prompt's integer products on aarch64 cores that have no dot product.
//
// The Cortex-A53 runs instructions in order, and compilers either stall it or spill. So a tile's
// multiplications are issued as written: each kind for the whole tile before the next, which leaves
// every result time to arrive, and with operands fetched a turn ahead.
#pragma once

#include "kernels/isa/aarch64.h"

namespace shears {
namespace {

// A turn multiplies 16 columns of a token, as they lie or with neighbouring quads swapped, by a
// vector that holds the matching quads of two rows. So no quad has to be spread over a vector.
template <int Bits>
struct TiledDot : SignedDot {
  static constexpr simd::TileShape kTile{.rows = 3, .sums = 6};
  static constexpr size_t kTurns = 4;  // For 16 columns: two orders of quads, by two pairs of rows.

  template <size_t Steps>
  static void arrange(Weights (&steps)[Steps]) {
    SHEARS_UNROLL
    for (size_t i = 0; i < Steps; i += 2) {
      const Weights a = steps[i];
      const Weights b = steps[i + 1];
      steps[i] = by_rows(alternate(a.first, a.second), alternate(b.first, b.second));
      steps[i + 1] = by_rows(alternate(a.second, a.first), alternate(b.second, b.first));
    }
  }

  template <size_t Vectors, class G, size_t Tokens>
  static void multiply(const G* groups, const simd::Inputs<Tokens>& inputs, size_t column,
                       Aarch64::Ints* totals) {
    constexpr size_t kSize = Tokens * Vectors;
    constexpr size_t kLastTurn = 2 * G::kSteps - 1;
    struct Operands {
      int8x16_t weights[Vectors], columns[Tokens];
    } next{};
    const auto fetch = [&](size_t turn) {
      SHEARS_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        if (turn > kLastTurn) {
          InOrder::have_ready(float32x4_t(groups[v].factors().scale));
        } else {
          const Weights& step = groups[v].steps[turn / 2];
          InOrder::have_ready(next.weights[v] = turn % 2 == 0 ? step.first : step.second);
        }
      }
      SHEARS_UNROLL
      for (size_t t = 0; t < Tokens; ++t) {
        const InputBlock& block = *inputs[t];
        if (turn > kLastTurn) {
          InOrder::have_ready(block.scale);
        } else if (turn % kTurns == 0) {
          InOrder::have_ready(next.columns[t] = vld1q_s8(&block.values[column + turn * kQuad]));
        } else if (turn % kTurns == 2) {
          InOrder::have_ready(next.columns[t] = swap_quads(next.columns[t]));
        }
      }
    };

    int16x8_t narrow[2][kSize]{};  // [pair of rows][token][vector]
    int32x4_t wide[2][kSize]{};
    fetch(0);
    SHEARS_UNROLL
    for (size_t turn = 0; turn <= kLastTurn; ++turn) {
      const Operands now = next;
      const bool is_first = turn < 2;
      int16x8_t* sums = narrow[turn % 2];
      SHEARS_UNROLL
      for (size_t i = 0; i < kSize; ++i) {
        add_low(sums[i], is_first || kWidens, now.weights[i % Vectors], now.columns[i / Vectors]);
      }
      if constexpr (!kWidens) fetch(turn + 1);
      SHEARS_UNROLL
      for (size_t i = 0; i < kSize; ++i) {
        add_high(sums[i], now.weights[i % Vectors], now.columns[i / Vectors]);
      }
      if (!kWidens || turn == kLastTurn) {
        // If a sum could take an operand's register, GCC would then copy it.
        SHEARS_UNROLL
        for (const int8x16_t weights : now.weights) InOrder::have_ready(weights);
        SHEARS_UNROLL
        for (const int8x16_t columns : now.columns) InOrder::have_ready(columns);
      }
      if constexpr (kWidens) {
        fetch(turn + 1);  // No sooner, for want of registers.
        SHEARS_UNROLL
        for (size_t i = 0; i < kSize; ++i) add_pairs(wide[turn % 2][i], is_first, sums[i]);
      }
    }

    SHEARS_UNROLL
    for (size_t i = 0; i < kSize; ++i) {
      totals[i] = kWidens     ? vpaddq_s32(wide[0][i], wide[1][i])
                  : Bits <= 4 ? vpaddlq_s16(vpaddq_s16(narrow[0][i], narrow[1][i]))
                              : vpaddq_s32(vpaddlq_s16(narrow[0][i]), vpaddlq_s16(narrow[1][i]));
    }
  }

 private:
  // Sixteen bits hold 16 products with codes of four bits, 8 with those of a wider group, and 2
  // with whole bytes.
  static constexpr bool kWidens = Bits == 8;

  static int8x16_t swap_quads(int8x16_t bytes) {
    return vreinterpretq_s8_s32(vrev64q_s32(vreinterpretq_s32_s8(bytes)));
  }
  static int64x2_t alternate(int8x16_t even_rows, int8x16_t odd_rows) {
    const uint8x16_t even = vreinterpretq_u8_u64(vdupq_n_u64(0xFFFF'FFFF));
    return vreinterpretq_s64_s8(vbslq_s8(even, even_rows, odd_rows));
  }
  static Weights by_rows(int64x2_t a, int64x2_t b) {
    return {vreinterpretq_s8_s64(vzip1q_s64(a, b)), vreinterpretq_s8_s64(vzip2q_s64(a, b))};
  }

  static void add_low(int16x8_t& sum, bool from_zero, int8x16_t a, int8x16_t b) {
    if (from_zero) {
      asm volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(sum) : "w"(a), "w"(b));
    } else {
      asm volatile("smlal %0.8h, %1.8b, %2.8b" : "+w"(sum) : "w"(a), "w"(b));
    }
  }
  static void add_high(int16x8_t& sum, int8x16_t a, int8x16_t b) {
    asm volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
  }
  static void add_pairs(int32x4_t& sum, bool from_zero, int16x8_t words) {
    if (from_zero) {
      asm volatile("saddlp %0.4s, %1.8h" : "=w"(sum) : "w"(words));
    } else {
      asm volatile("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(words));
    }
  }
};

}  // namespace
}  // namespace shears
