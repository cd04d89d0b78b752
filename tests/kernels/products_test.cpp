#include <doctest/doctest.h>

#include "kernels/half.h"
#include "kernels/tables.h"
#include "tests/support/numbers.h"
#include "tests/support/tested_kernels.h"

namespace shears {
namespace {

constexpr auto kTypes = [] {
  std::array<WeightType, kWeightTypes> types{};
  for (size_t i = 0; i < kWeightTypes; ++i) types[i] = static_cast<WeightType>(i);
  return types;
}();

size_t whole_blocks(WeightType type, size_t columns) {
  return divide_up(columns, format_of(type).block_columns) * format_of(type).block_columns;
}

// A block whose byte i is `byte(i)`, but for a scale of one and a least of two.
std::vector<std::byte> block_of(WeightType type, auto byte) {
  std::vector<std::byte> bytes(format_of(type).block_bytes);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(byte(i));
  with_block(type, [&]<class Block>(Block block) {
    std::memcpy(&block, bytes.data(), sizeof(block));
    if constexpr (!kIsFloat<Block>) set_f16_fields(block, 1, 2);
    std::memcpy(bytes.data(), &block, sizeof(block));
  });
  return bytes;
}

// One panel, and some tokens to multiply with it.
struct Operands {
  Operands(WeightType weights, size_t size, const std::vector<std::byte>& rows,
           const std::vector<float>& input)
      : type(weights),
        columns(size),
        panel(panel_bytes(type, columns)),
        floats(input),
        blocks(input.size() / kBlockColumns) {
    pack_panel(type, rows.data(), rows.size() / row_bytes(type, columns), columns, panel.data());
    kScalarKernels.quantize(input.data(), input.size(), blocks.data());
  }

  std::vector<float> multiply(const Kernels& kernels, size_t tokens, float start = 0) const {
    const Guarded<float> output(std::vector<float>(tokens * kPanelRows, start == 0 ? NAN : start));
    const Guarded<std::byte> scratch(columns * kPanelRows * kUnpackedBytes);
    const bool quantized = is_quantized(type);
    kernels.multiply[static_cast<size_t>(type)](
        {panel.data(), columns, quantized ? static_cast<void*>(blocks.data()) : floats.data(),
         quantized ? columns / kBlockColumns : columns, tokens, output.data(), kPanelRows,
         start != 0, scratch.data()});
    return output.copy();
  }

  WeightType type;
  size_t columns;
  Guarded<std::byte> panel;
  Guarded<float> floats;
  Guarded<InputBlock> blocks;
};

Operands random_operands(WeightType type, size_t columns, size_t tokens) {
  Numbers numbers(columns);
  columns = whole_blocks(type, columns);
  const std::vector<std::byte> rows = random_weights(type, kPanelRows * columns, numbers);
  return {type, columns, rows, numbers.reals(tokens * columns)};
}

TEST_CASE("products match the reference at the widths of real models") {
  for (const WeightType type : kTypes) {
    for (const size_t columns : {32, 96, 576, 640, 896, 960, 1152}) {
      INFO(std::string(format_of(type).name), " with ", columns, " columns");
      const Operands operands = random_operands(type, columns, 23);
      for (const float start : {0.0F, 3.0F}) {
        CHECK(relative_error(operands.multiply(tested_kernels(), 23, start),
                             operands.multiply(kScalarKernels, 23, start)) < 1e-5);
      }
    }
  }
}

TEST_CASE("a token's product is the same bits among any number of tokens") {
  for (const WeightType type : kTypes) {
    const Operands operands = random_operands(type, 288, 70);
    const std::vector<float> all = operands.multiply(tested_kernels(), 70);
    CHECK(relative_error(all, operands.multiply(kScalarKernels, 70)) < 1e-5);
    for (size_t tokens = 1; tokens < 70; ++tokens) {
      INFO(std::string(format_of(type).name), " with ", tokens, " tokens");
      CHECK(same_bits(operands.multiply(tested_kernels(), tokens),
                      std::span(all).first(tokens * kPanelRows)));
    }
  }
}

TEST_CASE("a block stands for the values that GGUF gives it") {
  struct Known {
    WeightType type;
    uint32_t gguf_id;
    double moment;  // The sum of (i + 1) * value[i], by the gguf package for Python.
  };
  constexpr Known kKnown[] = {{WeightType::q8_0, 8, -3792},       {WeightType::q4_0, 2, -350},
                              {WeightType::q4_1, 3, 5173},        {WeightType::q5_0, 6, -531},
                              {WeightType::q5_1, 7, 10448},       {WeightType::iq4_nl, 20, -5571},
                              {WeightType::iq4_xs, 23, -6209282}, {WeightType::q2_k, 10, -129434},
                              {WeightType::q3_k, 11, 142862},     {WeightType::q4_k, 12, 5728321},
                              {WeightType::q5_k, 13, 13767401},   {WeightType::q6_k, 14, -2976084}};
  for (const Known& known : kKnown) {
    const WeightType type = known.type;
    INFO(std::string(format_of(type).name));
    const auto block = block_of(type, [](size_t i) { return (i * i * 7 + i * 37 + 11) % 251; });
    double sum = 0;
    double place = 0;
    for (const float value : decoded(type, block)) sum += ++place * value;
    CHECK(sum == known.moment);
    CHECK(format_of(type).gguf_id == known.gguf_id);
  }
}

TEST_CASE("a product is the sum that the file's rows stand for, and missing rows give zero") {
  constexpr size_t kRows = 19;
  constexpr size_t kColumns = 512;
  for (const WeightType type : kTypes) {
    INFO(std::string(format_of(type).name));
    Numbers numbers(1);
    const std::vector<std::byte> rows = random_weights(type, kRows * kColumns, numbers);
    // These lose nothing as 8-bit blocks.
    std::vector<float> input(kColumns, 127);
    for (size_t i = 0; i < kColumns; ++i) {
      if (i % kBlockColumns > 0) input[i] = std::round(127 * numbers.real());
    }
    const Operands operands(type, kColumns, rows, input);

    const std::vector<float> weights = decoded(type, rows);
    std::vector<std::byte> unpacked(rows.size());
    std::vector<double> expected(kPanelRows);
    for (size_t row = 0; row < kRows; ++row) {
      unpack_row(type, operands.panel.data(), row, kColumns,
                 &unpacked[row * row_bytes(type, kColumns)]);
      for (size_t i = 0; i < kColumns; ++i) expected[row] += weights[row * kColumns + i] * input[i];
    }
    CHECK(unpacked == rows);
    CHECK(relative_error(operands.multiply(tested_kernels(), 1), expected) < 1e-5);
  }
}

TEST_CASE("the extreme weights and activations do not saturate") {
  for (const WeightType type : kTypes) {
    if (!is_quantized(type)) continue;
    for (const int byte : {0x00, 0x7f, 0x80, 0xff}) {
      INFO(std::string(format_of(type).name), " of bytes ", byte);
      const std::vector<std::byte> row = block_of(type, [&](size_t) { return byte; });
      const std::vector<float> weights = decoded(type, row);
      for (const float input : {127.0F, -127.0F}) {
        const Operands operands(type, weights.size(), row, std::vector(17 * weights.size(), input));
        for (const size_t tokens : {1, 2, 17}) {
          CHECK(operands.multiply(tested_kernels(), tokens)[0] ==
                doctest::Approx(input * std::accumulate(weights.begin(), weights.end(), 0.0)));
        }
      }
    }
  }
}

TEST_CASE("activations quantize to the reference's very bytes") {
  for (const float scale : {0.0F, 1e-42F, 1e-10F, 1.0F, 1e30F}) {
    const Guarded<float> values(Numbers(2).reals(320, scale));
    const Guarded<InputBlock> actual(10);
    const Guarded<InputBlock> expected(10);
    tested_kernels().quantize(values.data(), 320, actual.data());
    kScalarKernels.quantize(values.data(), 320, expected.data());
    for (size_t b = 0; b < 10; ++b) {
      CHECK(std::ranges::equal(actual[b].values, expected[b].values));
      CHECK(actual[b].scale == expected[b].scale);
      CHECK(actual[b].sum == expected[b].sum);
      CHECK(std::ranges::equal(actual[b].half_sums, expected[b].half_sums));
    }
  }
}

TEST_CASE("one activation that is not finite makes its block's scale NaN") {
  for (const float bad : {NAN, INFINITY, -INFINITY}) {
    for (size_t at = 0; at < kBlockColumns; ++at) {
      std::vector<float> values = Numbers(3).reals(kBlockColumns);
      values[at] = bad;
      InputBlock block{};
      tested_kernels().quantize(values.data(), values.size(), &block);
      CHECK(std::isnan(block.scale));
    }
  }
}

TEST_CASE("a widened panel holds each row's values, column by column") {
  for (const WeightType type : {WeightType::f32, WeightType::f16, WeightType::bf16}) {
    Numbers numbers(4);
    const std::vector<std::byte> rows = random_weights(type, kPanelRows * 64, numbers);
    const Operands operands(type, 64, rows, std::vector<float>(64));
    const Guarded<float> widened(63 * 40 + kPanelRows);
    tested_kernels().widen[static_cast<size_t>(type)](operands.panel.data(), 64, widened.data(),
                                                      40);
    const std::vector<float> weights = decoded(type, rows);
    size_t wrong = 0;
    for (size_t i = 0; i < weights.size(); ++i)
      wrong += widened[i % 64 * 40 + i / 64] != weights[i];
    CHECK(wrong == 0);
  }
}

TEST_CASE("every half survives a round trip, and floats round to the nearest even one") {
  size_t wrong = 0;
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const auto half = static_cast<Half>(bits);
    wrong += !std::isnan(to_float(half)) && to_half(to_float(half)) != half;
  }
  CHECK(wrong == 0);
  CHECK(to_float(static_cast<Half>(0x3555)) == 0.333251953125F);
  CHECK(to_float(static_cast<Half>(1)) == 0x1p-24F);
  CHECK(to_float(to_half(2049)) == 2048);
  CHECK(to_float(to_half(2051)) == 2052);
  CHECK(to_float(to_half(65520)) == INFINITY);
  CHECK(to_float(to_bfloat(257)) == 256);
  CHECK(to_float(to_bfloat(259)) == 260);
  CHECK(std::isnan(to_float(to_half(NAN))));
  CHECK(std::isnan(to_float(to_bfloat(NAN))));
}

}  // namespace
}  // namespace shears
