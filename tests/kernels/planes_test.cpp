#include "kernels/planes.h"

#include <doctest/doctest.h>

#include "kernels/tables.h"
#include "tests/support/numbers.h"
#include "tests/support/tested_kernels.h"

namespace shears {
namespace {

// Rows of q8_0, as a panel and as its planes.
struct CutPanel {
  CutPanel(const std::vector<std::byte>& rows, size_t size)
      : columns(size),
        blocks(columns / kBlockColumns),
        panel(panel_bytes(WeightType::q8_0, columns)),
        high(blocks),
        low(blocks) {
    const size_t count = rows.size() / row_bytes(WeightType::q8_0, columns);
    pack_panel(WeightType::q8_0, rows.data(), count, columns, panel.data());
    low_length = pack_planes(rows.data(), count, columns, planes());
  }

  Planes planes() const { return {high.data(), low.data()}; }

  // The greatest product, and the ceiling.
  std::pair<float, float> against(const std::vector<float>& values) const {
    const Kernels& kernels = tested_kernels();
    const Guarded<InputBlock> input(blocks);
    const Guarded<Slack> slacks(blocks);
    const Guarded<float> products(kPanelRows);
    const auto multiply = [&](WeightType type, const void* weights) {
      kernels.multiply[static_cast<size_t>(type)]({static_cast<const std::byte*>(weights), columns,
                                                   input.data(), blocks, 1, products.data(),
                                                   kPanelRows, false, nullptr});
    };
    kernels.quantize(values.data(), columns, input.data());
    multiply(WeightType::q8_0, panel.data());
    const float greatest = std::ranges::max(products.copy());
    multiply(kHighPlane, high.data());
    const float length = find_slacks(input.data(), columns, slacks.data());
    return {greatest, kernels.find_ceiling({high.data(), columns, products.data(), slacks.data(),
                                            low_length * length})};
  }

  size_t columns;
  size_t blocks;
  Guarded<std::byte> panel;
  Guarded<HighBlock> high;
  Guarded<LowBlock> low;
  float low_length = 0;
};

std::vector<std::byte> rows_of(size_t columns, float scale, auto value_at) {
  std::vector<BlockQ8> blocks(kPanelRows * columns / kBlockColumns, {to_half(scale), {}});
  for (size_t i = 0; i < kPanelRows * columns; ++i) {
    blocks[i / kBlockColumns].values[i % kBlockColumns] =
        static_cast<int8_t>(value_at(i % columns));
  }
  const auto bytes = std::as_bytes(std::span(blocks));
  return {bytes.begin(), bytes.end()};
}

TEST_CASE("planes join to the very panel, and give back its rows") {
  constexpr size_t kColumns = 96;
  for (const size_t count : {kPanelRows, size_t{19}}) {
    Numbers numbers(count);
    const auto rows = random_weights(WeightType::q8_0, count * kColumns, numbers);
    const CutPanel cut(rows, kColumns);
    const Guarded<std::byte> joined(panel_bytes(WeightType::q8_0, kColumns));
    tested_kernels().join_planes(cut.planes(), cut.planes(), kColumns, joined.data());
    CHECK(joined.copy() == cut.panel.copy());
    std::vector<std::byte> unpacked(rows.size());
    for (size_t row = 0; row < count; ++row) {
      unpack_row(cut.planes(), row, kColumns, &unpacked[row * rows.size() / count]);
    }
    CHECK(unpacked == rows);
  }
}

TEST_CASE("a ceiling is above a panel's products, by little more than their deviation") {
  constexpr size_t kColumns = 640;
  for (size_t seed = 0; seed < 8; ++seed) {
    Numbers numbers(seed);
    const CutPanel cut(random_weights(WeightType::q8_0, kPanelRows * kColumns, numbers), kColumns);
    const auto [greatest, ceiling] = cut.against(numbers.reals(kColumns));
    CHECK(greatest < ceiling);
    CHECK(ceiling - greatest < 1.1 * std::sqrt(kColumns / 3.0));
  }
}

TEST_CASE("a ceiling holds, and is close, when every low bit is on the input's side") {
  for (const size_t columns : {size_t{32}, kMaxPlaneColumns}) {
    std::vector<float> input = Numbers(1).reals(columns);
    for (float& value : input) value = std::copysign(1.0F, value);
    for (const int high : {-128, 120}) {
      for (const float scale : {0.37F, -0.37F}) {
        const auto value_at = [&](size_t i) { return high + (input[i] * scale > 0 ? 7 : 0); };
        const auto [greatest, ceiling] =
            CutPanel(rows_of(columns, scale, value_at), columns).against(input);
        CHECK(greatest < ceiling);
        CHECK(ceiling - greatest < 0.03 * static_cast<double>(columns));
      }
    }
  }
}

TEST_CASE("a scale that is not finite gives an infinite ceiling") {
  for (const float scale : {NAN, INFINITY, -INFINITY}) {
    const CutPanel cut(rows_of(64, scale, [](size_t i) { return i; }), 64);
    CHECK(cut.against(Numbers(1).reals(64)).second == INFINITY);
  }
}

}  // namespace
}  // namespace shears
