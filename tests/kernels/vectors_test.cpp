#include <doctest/doctest.h>

#include <bit>
#include <random>

#include "kernels/tables.h"
#include "tests/support/numbers.h"
#include "tests/support/tested_kernels.h"

namespace shears {
namespace {

// Runs `call(kernels, a, b, c, size)` with each table, and compares what it leaves in `a`.
template <class Call>
void check_against_reference(float scale, Call call) {
  for (const size_t size : {16, 32, 48, 64, 80, 96, 128, 256, 576, 960}) {
    INFO("size ", size, ", scale ", scale);
    Numbers numbers(size);
    const std::vector<float> input = numbers.reals(size, scale);
    const Guarded<float> second(numbers.reals(size));
    const Guarded<float> third(numbers.reals(size));
    const Guarded<float> actual(input);
    const Guarded<float> expected(input);
    call(tested_kernels(), actual.data(), second.data(), third.data(), size);
    call(kScalarKernels, expected.data(), second.data(), third.data(), size);
    CHECK(relative_error(actual.copy(), expected.copy()) < 2e-6);
    CHECK(relative_error(actual.copy(), input) > 0.01);
  }
}

TEST_CASE("rms_norm matches the reference") {
  for (const float scale : {1e-3F, 1.0F, 1e4F}) {
    check_against_reference(scale, [](const Kernels& k, float* a, float* b, float*, size_t size) {
      k.rms_norm(a, b, size, 1e-5F, a);
    });
  }
}

TEST_CASE("rope matches the reference") {
  check_against_reference(1, [](const Kernels& k, float* a, float* b, float* c, size_t size) {
    k.rope(a, b, c, size, a);
  });
}

TEST_CASE("each activation matches the reference, gated or not, and far from zero too") {
  for (const auto activate : {&Kernels::silu, &Kernels::gelu, &Kernels::relu}) {
    for (const float scale : {1.0F, 10.0F, 200.0F, 1e18F}) {
      for (const bool gated : {true, false}) {
        check_against_reference(scale,
                                [&](const Kernels& k, float* a, float* b, float*, size_t size) {
                                  (k.*activate)(a, gated ? b : nullptr, size);
                                });
      }
    }
  }
}

TEST_CASE("sigmoid and the soft cap match the reference") {
  for (const float scale : {1.0F, 10.0F, 200.0F}) {
    check_against_reference(scale, [](const Kernels& k, float* a, float* b, float*, size_t size) {
      k.sigmoid(a, b, size);
    });
    check_against_reference(scale, [&](const Kernels& k, float* a, float*, float*, size_t size) {
      k.soft_cap(a, size, scale / 2);
    });
  }
}

TEST_CASE("center matches the reference") {
  check_against_reference(1, [](const Kernels& k, float* a, float*, float*, size_t size) {
    for (size_t i = 0; i < size; ++i) a[i] = 1 - a[i];
    k.center(a, size, a);
  });
}

TEST_CASE("add_scaled matches the reference") {
  check_against_reference(1, [](const Kernels& k, float* a, float* b, float*, size_t size) {
    k.add_scaled(b, 0.3F, size, a);
  });
}

TEST_CASE("hadamard matches the reference") {
  check_against_reference(
      1, [](const Kernels& k, float* a, float*, float*, size_t size) { k.hadamard(a, size); });
}

TEST_CASE("hadamard spreads one channel evenly over all, and undoes itself") {
  std::vector<float> spike(64);
  spike[37] = 8;
  std::vector<float> values = spike;
  tested_kernels().hadamard(values.data(), values.size());
  CHECK(std::ranges::all_of(values, [](float value) { return std::abs(value) == 1; }));
  tested_kernels().hadamard(values.data(), values.size());
  CHECK(values == spike);
}

TEST_CASE("a sweep reads every word") {
  const Guarded<int32_t> words(2048);
  size_t missed = 0;
  for (size_t i = 0; i < 2048; ++i) {
    words[i] = 5;
    missed += tested_kernels().peak_read(words.data(), 2048) != 5;
    words[i] = 0;
  }
  CHECK(missed == 0);
}

TEST_CASE("churning does every multiply-add that it is credited with") {
  std::minstd_rand random(1);
  const Guarded<int32_t> rows(kPanelRows);
  const Guarded<int32_t> quads(kPeakQuads);
  const Guarded<int32_t> sums(kPanelRows);
  for (size_t i = 0; i < kPanelRows; ++i) rows[i] = static_cast<int32_t>(random() & 0x01010101);
  for (size_t i = 0; i < kPeakQuads; ++i) quads[i] = static_cast<int32_t>(random() & 0x01010101);
  tested_kernels().peak_macs(rows.data(), quads.data(), sums.data());
  for (size_t row = 0; row < kPanelRows; ++row) {
    int expected = 0;
    for (size_t i = 0; i < kPeakQuads; ++i) {
      expected += std::popcount(static_cast<uint32_t>(rows[row] & quads[i]));
    }
    CHECK(sums[row] == expected);
  }
}

}  // namespace
}  // namespace shears
