#include <doctest/doctest.h>

#include <cmath>

#include "kernels/tables.h"
#include "tests/support/numbers.h"
#include "tests/support/tested_kernels.h"

namespace shears {
namespace {

TEST_CASE("a convolution weighs a channel's last inputs, with and without its gates") {
  constexpr size_t kTokens = 6;
  for (const size_t channels : {16, 48, 128}) {
    for (const bool gated : {false, true}) {
      INFO(channels, " channels, gated: ", gated);
      Numbers numbers(channels);
      const Guarded<float> taps(numbers.reals(kTaps * channels));
      const Guarded<float> before(numbers.reals(kTokens * channels));
      const Guarded<float> after(numbers.reals(kTokens * channels));
      const std::vector<float> inputs = numbers.reals(kTokens * channels);
      const Guarded<float> history(std::vector<float>((kTaps - 1) * channels));
      const Guarded<float> values(inputs);
      std::vector<float> expected(inputs.size());
      for (size_t row = 0; row < inputs.size(); row += channels) {
        tested_kernels().convolve({taps.data(), history.data(), channels, &values[row],
                                   gated ? &before[row] : nullptr, gated ? &after[row] : nullptr});
        for (size_t i = 0; i < channels; ++i) {
          for (size_t age = 0; age < kTaps && age * channels <= row; ++age) {
            const size_t from = row + i - age * channels;
            const size_t tap = i / kChannelGroup * kTaps + kTaps - 1 - age;
            expected[row + i] += taps[tap * kChannelGroup + i % kChannelGroup] * inputs[from] *
                                 (gated ? before[from] * after[row + i] : 1);
          }
        }
      }
      CHECK(relative_error(values.copy(), expected) < 2e-6);
    }
  }
}

// One head's tokens. Each row is a query, a key and a value.
struct DeltaHead {
  static constexpr size_t kTokens = 9;

  explicit DeltaHead(size_t head_size)
      : size(head_size),
        numbers(size),
        state(numbers.reals(size * size)),
        rows(numbers.reals(kTokens * 3 * size, 1 / std::sqrt(static_cast<float>(size)))),
        gates(numbers.reals(2 * kTokens)) {
    for (size_t i = 0; i < 2 * kTokens; ++i) gates[i] = 1 / (1 + gates[i] * gates[i]);
  }

  void run(const Kernels& kernels, size_t first, size_t tokens) const {
    float* row = &rows[first * 3 * size];
    kernels.delta_rule({state.data(), size, tokens, row, row + size, row + 2 * size, 3 * size,
                        &gates[first], &gates[kTokens + first]});
  }

  size_t size;
  Numbers numbers;
  Guarded<float> state;
  Guarded<float> rows;
  Guarded<float> gates;
};

TEST_CASE("the delta rule matches the reference, with the same bits however tokens are divided") {
  for (const size_t size : {16, 32, 48, 112, 128}) {
    INFO("head size ", size);
    const DeltaHead expected(size);
    const DeltaHead whole(size);
    const DeltaHead divided(size);
    expected.run(kScalarKernels, 0, DeltaHead::kTokens);
    whole.run(tested_kernels(), 0, DeltaHead::kTokens);
    divided.run(tested_kernels(), 0, 1);
    divided.run(tested_kernels(), 1, 3);
    divided.run(tested_kernels(), 4, DeltaHead::kTokens - 4);
    CHECK(relative_error(whole.state.copy(), expected.state.copy()) < 1e-5);
    CHECK(relative_error(whole.rows.copy(), expected.rows.copy()) < 1e-5);
    CHECK(whole.state.copy() == divided.state.copy());
    CHECK(whole.rows.copy() == divided.rows.copy());
  }
}

TEST_CASE("at full strength, the delta rule replaces the value that a key finds") {
  const DeltaHead head(16);
  std::fill_n(head.rows.data(), 32, 0.0F);
  head.rows[5] = head.rows[16 + 5] = head.gates[DeltaHead::kTokens] = 1;
  const std::vector<float> before = head.rows.copy();
  head.run(tested_kernels(), 0, 1);
  CHECK(relative_error(head.rows.copy(), before) < 1e-6);
}

}  // namespace
}  // namespace shears
