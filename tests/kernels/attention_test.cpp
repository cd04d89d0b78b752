#include <doctest/doctest.h>

#include <array>
#include <cstring>
#include <numeric>
#include <random>

#include "kernels/tables.h"
#include "tests/support/numbers.h"
#include "tests/support/tested_kernels.h"

namespace shears {
namespace {

constexpr SlotType kTestedSlotTypes[] = {SlotType::f32, SlotType::f16, SlotType::q8, SlotType::q6,
                                         SlotType::q4};
constexpr size_t kFirst = 32;  // Blocks start here, and end where the storage does.

struct Storage {
  Storage(SlotType type, size_t slots, size_t size)
      : elements(slots * size * format_of(type).bits / 8),
        scales(slots),
        vectors{elements.data(), format_of(type).quantized ? scales.data() : nullptr, size} {}

  Guarded<std::byte> elements;
  Guarded<Bfloat> scales;
  SlotVectors vectors;
};

// A head whose keys and values are both `vectors`, as one table wrote them.
struct Written {
  Written(const Kernels& table, SlotType type, const std::vector<float>& vectors, size_t size)
      : kernels(table.slots_of(type)),
        block{kFirst, (vectors.size() / size - kFirst) / kTileSlots},
        keys(type, vectors.size() / size, size),
        values(type, vectors.size() / size, size) {
    const Guarded<float> input(vectors);
    for (size_t slot = vectors.size() / size; slot-- > 0;) {
      kernels.write_key(keys.vectors, slot, &input[slot * size]);
      kernels.write_value(values.vectors, slot, &input[slot * size]);
    }
  }

  // Scores that it does not write are 7.
  std::vector<float> score(const std::vector<float>& queries, size_t rows,
                           const TileMask* only = nullptr) const {
    const Guarded<float> input(queries);
    const Guarded<float> scores(std::vector<float>(rows * kBlockSlots, 7));
    kernels.score({keys.vectors, block, input.data(), rows, 0.5F, only, scores.data()});
    return scores.copy();
  }

  std::vector<float> weighted_sum(const std::vector<float>& weights, size_t rows) const {
    const Guarded<float> input(weights);
    const Guarded<float> output(rows * values.vectors.head_size);
    kernels.weighted_sum({values.vectors, block, input.data(), rows, output.data()});
    return output.copy();
  }

  std::vector<float> keys_of(size_t tile) const {
    const Guarded<float> output(kTileSlots * keys.vectors.head_size);
    kernels.read_keys(keys.vectors, tile, output.data());
    return output.copy();
  }

  const SlotKernels& kernels;
  SlotBlock block;
  Storage keys;
  Storage values;
};

// Half a step of the type's levels, and a little for the rounding of the scale.
double half_step_of(SlotType type) {
  return std::ldexp(1.0, -std::min<int>(8, static_cast<int>(format_of(type).bits))) + 0.004;
}

std::vector<TileMask> random_masks(Numbers& numbers, size_t tiles) {
  std::vector<TileMask> masks(tiles);
  for (TileMask& mask : masks) {
    mask = numbers.below(4) == 0 ? 0 : static_cast<TileMask>(numbers.below(1 << 16));
  }
  return masks;
}

TEST_CASE("writing, scoring and mixing match the reference, and stay near exact floats") {
  for (const SlotType type : kTestedSlotTypes) {
    for (const size_t size : {16, 48, 64, 80, 128, 256}) {
      for (const size_t tiles : {1, 3, 7, 8}) {
        Numbers numbers(size + tiles);
        const std::vector<float> vectors = numbers.reals((kFirst + tiles * kTileSlots) * size);
        const Written actual(tested_kernels(), type, vectors, size);
        const Written expected(kScalarKernels, type, vectors, size);
        const Written exact(kScalarKernels, SlotType::f32, vectors, size);
        CHECK(actual.keys.elements.copy() == expected.keys.elements.copy());
        CHECK(actual.values.elements.copy() == expected.values.elements.copy());
        CHECK(actual.keys.scales.copy() == expected.keys.scales.copy());
        const size_t last = kFirst / kTileSlots + tiles - 1;
        CHECK(actual.keys_of(last) == expected.keys_of(last));
        const double half_step = half_step_of(type);
        CHECK(relative_error(actual.keys_of(last), exact.keys_of(last)) < half_step);

        for (const size_t rows : {1, 2, 3, 4, 7, 18}) {
          INFO(std::string(format_of(type).name), ", head ", size, ", ", tiles, " tiles, ", rows,
               " rows");
          const std::vector<float> queries = numbers.reals(rows * size);
          const std::vector<float> weights = numbers.reals(rows * kBlockSlots);
          const Guarded<TileMask> only(random_masks(numbers, tiles));
          CHECK(relative_error(actual.score(queries, rows), expected.score(queries, rows)) < 1e-5);
          CHECK(relative_error(actual.score(queries, rows, only.data()),
                               expected.score(queries, rows, only.data())) < 1e-5);
          CHECK(relative_error(actual.weighted_sum(weights, rows),
                               expected.weighted_sum(weights, rows)) < 1e-5);
          CHECK(relative_error(actual.score(queries, rows), exact.score(queries, rows)) <
                2 * half_step);
          CHECK(relative_error(actual.weighted_sum(weights, rows),
                               exact.weighted_sum(weights, rows)) < 2 * half_step);
        }
      }
    }
  }
}

TEST_CASE("overwriting a slot changes no other, though they share bytes") {
  for (const SlotType type : kTestedSlotTypes) {
    Numbers numbers(3);
    std::vector<float> vectors = numbers.reals((kFirst + kTileSlots) * 48);
    const Written head(tested_kernels(), type, vectors, 48);
    for (const size_t slot : {33, 34, 47}) {
      std::ranges::copy(numbers.reals(48), &vectors[slot * 48]);
      head.kernels.write_key(head.keys.vectors, slot, &vectors[slot * 48]);
      head.kernels.write_value(head.values.vectors, slot, &vectors[slot * 48]);
    }
    const Written fresh(tested_kernels(), type, vectors, 48);
    CHECK(head.keys.elements.copy() == fresh.keys.elements.copy());
    CHECK(head.values.elements.copy() == fresh.values.elements.copy());
  }
}

TEST_CASE("a row's scores and mix are the same bits among any number of rows") {
  for (const SlotType type : kTestedSlotTypes) {
    Numbers numbers(5);
    const Written head(tested_kernels(), type, numbers.reals((kFirst + 112) * 64), 64);
    const std::vector<float> queries = numbers.reals(30 * 64);
    const std::vector<float> weights = numbers.reals(30 * kBlockSlots);
    const std::vector<float> scores = head.score(queries, 30);
    const std::vector<float> mixed = head.weighted_sum(weights, 30);
    for (size_t rows = 1; rows < 30; ++rows) {
      CHECK(same_bits(head.score(queries, rows), std::span(scores).first(rows * kBlockSlots)));
      CHECK(same_bits(head.weighted_sum(weights, rows), std::span(mixed).first(rows * 64)));
    }
  }
}

TEST_CASE("huge keys give finite scores, and a NaN key gives a NaN score") {
  for (const SlotType type : kTestedSlotTypes) {
    std::vector<float> vectors((kFirst + kTileSlots) * 16, 1);
    vectors[kFirst * 16] = 1e9F;
    vectors[(kFirst + 1) * 16 + 5] = NAN;
    const std::vector<float> scores =
        Written(tested_kernels(), type, vectors, 16).score(std::vector<float>(16, 100), 1);
    CHECK(std::isfinite(scores[0]));
    CHECK(scores[0] > 65504);
    CHECK(std::isnan(scores[1]));
    CHECK(scores[2] == doctest::Approx(800).epsilon(format_of(type).bits < 8 ? 0.07 : 0.01));
  }
}

TEST_CASE("scores far above the largest half stay near those of exact floats") {
  Numbers numbers(6);
  const std::vector<float> vectors = numbers.reals((kFirst + kTileSlots) * 64, 300);
  const std::vector<float> query = numbers.reals(64, 3000);
  const std::vector<float> exact =
      Written(kScalarKernels, SlotType::f32, vectors, 64).score(query, 1);
  REQUIRE(std::ranges::max(exact) > 65504);
  for (const SlotType type : kTestedSlotTypes) {
    CHECK(relative_error(Written(tested_kernels(), type, vectors, 64).score(query, 1), exact) <
          2 * half_step_of(type));
  }
}

// Coarse keys or values, which end where their storage does.
struct Coded {
  Coded(const std::vector<float>& vectors, size_t size, size_t bits, CodeMatrix::Holds holds)
      : slots(vectors.size() / size),
        tiles(slots / kTileSlots * code_tile_bytes(size, bits)),
        scales(slots),
        matrix{tiles.data(), scales.data(), size, bits, holds} {
    // Each slot is written twice, so that old bits must be cleared and neighbours' kept.
    for (size_t slot = 0; slot < slots; ++slot)
      matrix.write(slot, &vectors[(slots - 1 - slot) * size]);
    for (size_t slot = 0; slot < slots; ++slot) matrix.write(slot, &vectors[slot * size]);
  }

  std::vector<float> read() const {
    std::vector<float> all(slots * matrix.head_size);
    for (size_t slot = 0; slot < slots; ++slot) matrix.read(slot, &all[slot * matrix.head_size]);
    return all;
  }

  size_t slots;
  Guarded<std::byte> tiles;
  Guarded<Minifloat> scales;
  CodeMatrix matrix;
};

constexpr CodeMatrix::Holds kBothHolds[] = {CodeMatrix::Holds::keys, CodeMatrix::Holds::values};

TEST_CASE("codes lose what the best levels for a normal distribution do, and shrink nothing") {
  // The least squared error of a quantizer without bias, as a share of the variance.
  const double best[] = {0.0357, 0.0096, 0.0025, 0.00063};
  std::mt19937 random(1);
  std::vector<float> vectors(320 * 64);
  for (float& channel : vectors) {
    for (int i = 0; i < 12; ++i) channel += static_cast<float>(random() % 2001) / 100 - 10;
  }
  for (size_t bits = kMinCodeBits; bits <= kMaxCodeBits; ++bits) {
    for (const CodeMatrix::Holds holds : kBothHolds) {
      CAPTURE(bits);
      const std::vector<float> read = Coded(vectors, 64, bits, holds).read();
      const auto dot = [](const auto& a, const auto& b) {
        return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
      };
      const double power = dot(vectors, vectors);
      CHECK((dot(read, read) - 2 * dot(read, vectors) + power) / power <
            1.1 * best[bits - kMinCodeBits]);
      CHECK(std::abs(dot(read, vectors) / power - 1) < 0.015);
    }
  }
}

TEST_CASE("a vector of zeros, of huge numbers or of NaN gives finite codes") {
  for (const float channel : {0.0F, 1e30F, INFINITY, NAN}) {
    const Coded coded(std::vector<float>(16 * 16, channel), 16, 4, CodeMatrix::Holds::keys);
    for (const float read : coded.read()) CHECK(std::abs(read) < (channel == 0 ? 1e-6F : 1e5F));
  }
}

TEST_CASE("products with codes are those with what they stand for, to the bit in every table") {
  constexpr size_t kSizes[][3] = {{16, 1, 1},  {48, 3, 2},  {64, 8, 3}, {64, 8, 8},
                                  {80, 7, 11}, {256, 8, 7}, {512, 2, 5}};
  for (size_t bits = kMinCodeBits; bits <= kMaxCodeBits; ++bits) {
    for (const auto& sizes : kSizes) {
      const size_t size = sizes[0];
      const size_t tiles = sizes[1];
      const size_t rows = sizes[2];
      for (const CodeMatrix::Holds holds : kBothHolds) {
        // Equal signs and the greatest magnitudes would overflow a sum that is too narrow.
        for (const bool extreme : {false, true}) {
          INFO(bits, " bits, head ", size, ", ", tiles, " tiles, ", rows, " rows");
          Numbers numbers(size + bits);
          const bool keys = holds == CodeMatrix::Holds::keys;
          const size_t slots = tiles * kTileSlots;
          const size_t depth = keys ? size : slots;
          const size_t columns = keys ? slots : size;
          const Coded coded(numbers.reals((kFirst + slots) * size), size, bits, holds);
          if (extreme) std::memset(coded.tiles.data(), 0xff, coded.tiles.copy().size());
          const Guarded<float> input(extreme ? std::vector<float>(rows * depth, 1)
                                             : numbers.reals(rows * depth));
          const Minifloat* factors = keys ? nullptr : &coded.scales[kFirst];
          const auto product = [&](const Kernels& kernels) {
            const Guarded<int8_t> bytes(rows * depth);
            const Guarded<RowScale> scales(rows);
            const Guarded<float> output(rows * columns);
            const ByteRows rounded{bytes.data(), scales.data()};
            kernels.round_rows({input.data(), rows, depth, depth, factors, rounded});
            kernels.multiply_codes[bits - kMinCodeBits](
                {coded.matrix, {kFirst, tiles}, rounded, depth, rows, output.data(), columns});
            return output.copy();
          };
          CHECK(product(tested_kernels()) == product(kScalarKernels));

          const std::vector<float> read = coded.read();
          std::vector<double> exact(rows * columns);
          for (size_t i = 0; i < rows * slots * size; ++i) {
            const size_t row = i / (slots * size);
            const size_t slot = i / size % slots;
            const double unit = keys ? to_float(coded.scales[kFirst + slot]) : 1;
            exact[row * columns + (keys ? slot : i % size)] +=
                input[row * depth + (keys ? i % size : slot)] *
                read[(kFirst + slot) * size + i % size] / unit;
          }
          CHECK(relative_error(product(tested_kernels()), exact) < 0.015);
        }
      }
    }
  }
}

TEST_CASE("a row with NaN has a product of NaN with codes") {
  const Coded coded(Numbers(1).reals(16 * 16), 16, 4, CodeMatrix::Holds::keys);
  std::vector<float> row(16, 1);
  row[5] = NAN;
  alignas(4) std::array<int8_t, 16> bytes{};
  RowScale scale{};
  tested_kernels().round_rows({row.data(), 1, 16, 16, nullptr, {bytes.data(), &scale}});
  tested_kernels().multiply_codes[4 - kMinCodeBits](
      {coded.matrix, {0, 1}, {bytes.data(), &scale}, 16, 1, row.data(), 16});
  CHECK(std::ranges::all_of(row, [](float score) { return std::isnan(score); }));
}

TEST_CASE("offsets of scores, and moments of weights, match the reference") {
  for (const size_t rows : {1, 2, 3, 7}) {
    Numbers numbers(rows);
    const size_t tiles = 9 - rows;
    const Coded coded(numbers.reals(tiles * kTileSlots * 16), 16, 4, CodeMatrix::Holds::keys);
    const Guarded<float> offsets(numbers.reals(rows * 48));
    const Guarded<uint16_t> epochs(tiles * kTileSlots);
    for (size_t i = 0; i < tiles * kTileSlots; ++i)
      epochs[i] = static_cast<uint16_t>(numbers.below(48));
    const Guarded<TileMask> among(random_masks(numbers, tiles));
    const std::vector<float> given = numbers.reals(rows * kBlockSlots);
    const auto results = [&](const Kernels& kernels) {
      const Guarded<float> scores(given);
      kernels.offset_scores(
          {scores.data(), rows, tiles, coded.scales.data(), 3, offsets.data(), 48, epochs.data()});
      std::vector<Moments> moments(rows);
      kernels.moments(given.data(), rows, among.data(), tiles, moments.data());
      std::vector<float> all = scores.copy();
      for (const Moments& row : moments) all.insert(all.end(), {row.sum, row.squares});
      return all;
    };
    CHECK(relative_error(results(tested_kernels()), results(kScalarKernels)) < 1e-6);
  }
}

TEST_CASE("softmax matches the reference, and hidden slots weigh exactly nothing") {
  for (size_t tiles = 1; tiles <= kBlockSlots / kTileSlots; ++tiles) {
    for (const float spread : {1.0F, 40.0F, 1e6F}) {
      Numbers numbers(tiles);
      const Guarded<TileMask> live(random_masks(numbers, tiles));
      std::vector<float> expected = numbers.reals(3 * kBlockSlots, spread);
      for (size_t i = 0; i < expected.size(); ++i) {
        const size_t slot = i % kBlockSlots;
        if (slot >= tiles * kTileSlots) {
          expected[i] = 0;
        } else if ((live[slot / kTileSlots] >> slot % kTileSlots & 1) == 0) {
          expected[i] = i % 2 == 0 ? NAN : INFINITY;
        }
      }
      const Guarded<float> actual(expected);
      std::array<SoftmaxPart, 3> parts{};
      std::array<SoftmaxPart, 3> expected_parts{};
      tested_kernels().softmax(actual.data(), 3, live.data(), tiles, parts.data());
      kScalarKernels.softmax(expected.data(), 3, live.data(), tiles, expected_parts.data());

      size_t wrong = 0;
      for (size_t i = 0; i < expected.size(); ++i) {
        wrong += !(std::abs(actual[i] - expected[i]) <= 1e-6F * expected[i]);
      }
      CHECK(wrong == 0);
      for (size_t row = 0; row < 3; ++row) {
        CHECK(parts[row].peak == expected_parts[row].peak);
        CHECK(parts[row].sum == doctest::Approx(expected_parts[row].sum));
      }
    }
  }
}

TEST_CASE("a live NaN score makes the softmax's sum NaN") {
  for (size_t at = 0; at < kTileSlots; ++at) {
    std::vector<float> scores(kBlockSlots, 1);
    scores[at] = NAN;
    const TileMask live = 0xffff;
    SoftmaxPart part{};
    tested_kernels().softmax(scores.data(), 1, &live, 1, &part);
    CHECK(std::isnan(part.sum));
  }
}

TEST_CASE("hits are counted for each row that gives a slot more than the threshold") {
  for (const size_t rows : {1, 2, 3, 4, 7}) {
    Numbers numbers(rows);
    const Guarded<float> weights(numbers.reals(rows * kBlockSlots));
    const Guarded<float> shares(numbers.reals(rows));
    std::vector<float> expected = numbers.reals(5 * kTileSlots);
    const Guarded<float> counts(expected);
    const float threshold = std::abs(weights[0] * shares[0]);
    tested_kernels().count_hits({weights.data(), shares.data(), rows, 5}, threshold, 1.5F,
                                counts.data());
    for (size_t slot = 0; slot < expected.size(); ++slot) {
      for (size_t row = 0; row < rows; ++row) {
        if (weights[row * kBlockSlots + slot] * shares[row] > threshold) expected[slot] += 1.5F;
      }
    }
    CHECK(relative_error(counts.copy(), expected) < 1e-6);
  }
}

TEST_CASE("attention is summed over rows, and its peak passes over NaN") {
  for (const size_t rows : {1, 3, 7}) {
    Numbers numbers(rows);
    const Guarded<float> weights(numbers.reals(rows * kBlockSlots));
    const Guarded<float> shares(numbers.reals(rows));
    std::vector<float> expected_totals = numbers.reals(3 * kTileSlots);
    std::vector<float> expected_peaks = numbers.reals(3 * kTileSlots, 0.2F);
    const Guarded<float> totals(expected_totals);
    const Guarded<float> peaks(expected_peaks);
    const BlockAttention attention{weights.data(), shares.data(), rows, 3};
    tested_kernels().sum_attention(attention, totals.data());
    for (size_t i = 0; i < rows * expected_peaks.size(); ++i) {
      const size_t slot = i / rows;
      const float given = weights[i % rows * kBlockSlots + slot] * shares[i % rows];
      expected_totals[slot] += given;
      if (i != 0 && given > expected_peaks[slot]) expected_peaks[slot] = given;
    }
    weights[0] = NAN;
    tested_kernels().peak_attention(attention, peaks.data());
    CHECK(totals.copy() == expected_totals);
    CHECK(peaks.copy() == expected_peaks);
  }
}

TEST_CASE("the cutoff is where a sort by rank and then age puts it") {
  for (size_t seed = 0; seed < 60; ++seed) {
    INFO("seed ", seed);
    Numbers numbers(seed);
    const size_t slots = kTileSlots * (1 + numbers.below(12));
    const Guarded<int32_t> ranks(slots);
    const Guarded<int32_t> ages(slots);
    std::vector<std::pair<int32_t, int32_t>> order;
    for (size_t slot = 0; slot < slots; ++slot) {
      const size_t rank = numbers.below(seed % 2 == 0 ? 3 : INT32_MAX);
      ranks[slot] = numbers.below(5) == 0 ? INT32_MAX : static_cast<int32_t>(rank);
      ages[slot] = static_cast<int32_t>(numbers.below(size_t{1} << seed % 25));
      order.emplace_back(ranks[slot], -ages[slot]);
    }
    std::ranges::sort(order);
    for (const size_t victims : {size_t{1}, size_t{16}, slots / 2, slots}) {
      const Cutoff cutoff = tested_kernels().find_cutoff(ranks.data(), ages.data(), slots, victims);
      CHECK(cutoff.rank == order[victims - 1].first);
      CHECK(cutoff.age == -order[victims - 1].second);
    }
  }
}

}  // namespace
}  // namespace shears
