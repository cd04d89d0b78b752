#include "tools/lab/calibrate/calibration.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>

#include "kernels/dispatch.h"
#include "tests/support/numbers.h"
#include "tests/support/test_engine.h"
#include "tests/support/tiny_model.h"
#include "tools/lab/calibrate/retention.h"
#include "tools/lab/measure/sample.h"

namespace shears {
namespace {

TEST_CASE("the metric gives the squared length that a change has after the output projection") {
  Shape shape = kTinyShape;
  shape.heads = 6;  // A head's 48 columns need padding.
  TinyModel tiny({.shape = shape});
  const std::vector<std::byte> file = tiny.bytes();
  const OutputMetric metric(unwrap(Model::view(file)), *find_kernels());
  std::vector<float> change = Numbers(1).reals(48);
  double expected = 0;
  for (size_t row = 0; row < shape.width; ++row) {
    double sum = 0;
    for (size_t i = 0; i < 48; ++i)
      sum += tiny.tensor(Role::attention_output, 1).at(row, 48 + i) * change[i];
    expected += sum * sum;
  }
  change.resize(metric.stride());
  std::vector<float> scratch(change.size());
  CHECK(metric.measure(3, change, scratch) == doctest::Approx(expected).epsilon(1e-4));
}

TEST_CASE("a head that the model ignores needs nothing, and the others lose less with more") {
  TinyModel tiny;
  for (size_t i = 0; i < kTinyShape.width * 32; ++i) {
    tiny.tensor(Role::attention_output, 1).at(i / 32, i % 32) = 0;
  }
  EngineOptions options{.cache = full_cache(256), .threads = 2};
  const TestEngine engine(tiny, options);
  options.weights = &engine->weights();
  const OutputMetric metric(engine.model(), *options.kernels);
  const Text texts[] = {Numbers(1).tokens(256, kTinyShape.vocabulary)};
  const ProfileData data = calibrate(
      {engine.model(), engine.model().shape(), *engine, options, metric, texts}, 256, 160);

  const ErrorTable& curves = data.curves.at(256);
  CHECK(curves[2] == std::vector<float>(3, 0));
  CHECK(data.rounding[2] == std::vector<float>(2, 0));
  for (const size_t head : {0, 1, 3}) {
    CHECK(curves[head][0] > curves[head][1]);
    CHECK(curves[head][1] > curves[head][2]);
    CHECK(curves[head][0] > data.rounding[head][0]);
    CHECK(data.rounding[head][1] > 0);
  }
  const MadeProfile made(engine.model(), data);
  CHECK(Budget::split(kTinyShape, {.budget = 128, .profile = made.profile})->slots(1, 0) == 32);
}

TEST_CASE(
    "the guesses that are learned from one text tell which tokens of another are attended to") {
  // Every query of the first head favours the keys that are large in the pair that RoPE turns
  // least.
  TinyModel tiny(tiny_family(kQwen2));
  for (const size_t head : {0, 1}) tiny.tensor(Role::query, 0, true).values[head * 16 + 7] = 12;
  EngineOptions options{.cache = full_cache(256)};
  const TestEngine engine(tiny, options);
  options.weights = &engine->weights();
  const Shape& shape = engine.model().shape();
  const OutputMetric metric(engine.model(), *options.kernels);
  const Text texts[] = {Numbers(1).tokens(256, kVocabulary), Numbers(2).tokens(256, kVocabulary)};
  ProfileData data = with_retention(made_errors({1, 1, 1, 1}, {256}), shape.head_size);
  data.retention = learn_retention({engine.model(), shape, *engine, options, metric, texts}, 256);
  const MadeProfile made(engine.model(), data);

  const Text other = Numbers(3).tokens(224, kVocabulary);
  const auto bank_after = [&](const TestEngine& reader) -> const Bank& {
    reader.logits_of(other);
    return reader.conversation().cache().heads()[0].precise;
  };
  const TestEngine guesser(tiny,
                           {.cache = {.budget = 224, .pooled = true, .profile = made.profile}});
  const TestEngine counter(tiny, {.cache = {.budget = 224, .policy = find_policy("h2o")}});
  const Minifloat* guesses = bank_after(guesser).guesses();
  const std::span<const float> attention = bank_after(counter).counts();
  std::vector<size_t> tokens(96);
  std::iota(tokens.begin(), tokens.end(), 32);
  std::ranges::sort(tokens, {}, [&](size_t token) { return to_float(guesses[token]); });
  std::array<double, 2> by_half{};
  for (size_t i = 0; i < tokens.size(); ++i) by_half[2 * i / tokens.size()] += attention[tokens[i]];
  CHECK(by_half[1] > 4 * by_half[0]);
}

TEST_CASE("quotations repeat earlier tokens, from near and far, and leave the rest alone") {
  std::vector<Token> text(32 * kQuotationPeriod + 5);
  std::iota(text.begin(), text.end(), 0);
  add_quotations(text);
  std::vector<size_t> distances;
  for (size_t i = 0; i < text.size(); ++i) {
    const size_t in_period = i % kQuotationPeriod;
    if (in_period < kQuotationPeriod - kQuotationTokens) REQUIRE(text[i] == static_cast<Token>(i));
    if (in_period != kQuotationPeriod - kQuotationTokens) continue;
    Token* quotation = &text[i];
    const Token* found =
        std::search(text.data(), quotation, quotation, quotation + kQuotationTokens);
    REQUIRE(found != quotation);
    distances.push_back(static_cast<size_t>(quotation - found));
  }
  CHECK(std::ranges::min(distances) < kQuotationPeriod);
  CHECK(std::ranges::max(distances) > text.size() / 2);
}

}  // namespace
}  // namespace shears
