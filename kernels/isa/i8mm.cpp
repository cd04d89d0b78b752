// The matrix product of Armv8.6: Cortex-A510, A710, Neoverse V1, N2 and later.
#ifndef __ARM_FEATURE_MATMUL_INT8
#error "Compile this file with +i8mm."
#endif

#include "kernels/isa/aarch64.h"

namespace shears {
namespace {

struct I8mm : Aarch64 {
  // One instruction multiplies a step of two tokens by that of two rows.
  struct MatrixDot : SignedDot {
    static constexpr simd::TileShape kTile{.rows = 4, .sums = 8};
    static constexpr size_t kTokens = 2;
    struct Sum {
      int32x4_t low, high;  // [token][row], of two rows each.
    };
    struct Input {
      Input(const int8_t* step, const int8_t* next)
          : steps(vcombine_s8(vld1_s8(step), vld1_s8(next))) {}
      int8x16_t steps;
    };

    static Sum zero() { return {vdupq_n_s32(0), vdupq_n_s32(0)}; }
    static Weights prepare(int32x4_t first, int32x4_t second, int zero) {
      return SignedDot::prepare(vzip1q_s32(first, second), vzip2q_s32(first, second), zero);
    }
    static Sum add(Sum sum, const Weights& weights, Input input) {
      return {vmmlaq_s32(sum.low, input.steps, weights.first),
              vmmlaq_s32(sum.high, input.steps, weights.second)};
    }
    static Ints total(Sum sum, size_t token) {
      const int64x2_t low = vreinterpretq_s64_s32(sum.low);
      const int64x2_t high = vreinterpretq_s64_s32(sum.high);
      return vreinterpretq_s32_s64(token == 0 ? vzip1q_s64(low, high) : vzip2q_s64(low, high));
    }
  };
  template <int Bits>
  using Dot = MatrixDot;
};

// Few tokens are taken one by one, where the dot product does as well. Both give the same bits.
template <class Block>
void multiply(const Product& job) {
  if (job.tokens > simd::kFewTokens) return simd::multiply_many<I8mm, Block>(job);
  kDotprodKernels.multiply[index_of_type<Block>()](job);
}

}  // namespace

constinit const ByteKernels kI8mmKernels{
    .multiply = for_each_quantized_type([]<class Block>(Block) { return multiply<Block>; }),
    .multiply_codes = {},  // Those of the dot product serve.
    .peak_macs = simd::peak_macs<I8mm>};

}  // namespace shears
