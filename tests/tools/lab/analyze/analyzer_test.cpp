// The measurements, on projections that a test scripts in place of a model's.
#include "tools/lab/analyze/analyzer.h"

#include <doctest/doctest.h>

#include <complex>
#include <functional>
#include <numeric>
#include <set>

#include "tests/support/naive_decoder.h"
#include "tests/support/numbers.h"
#include "tests/support/tested_kernels.h"
#include "tests/support/tiny_model.h"
#include "tools/lab/analyze/report.h"
#include "tools/lab/measure/laid_out.h"

namespace shears {
namespace {

using Vector = std::vector<double>;

constexpr Shape kShape = [] {
  Shape shape = kTinyShape;
  shape.trained_context = 1024;
  return shape;
}();
constexpr size_t kSize = kShape.head_size;

// Queries, keys and values as attention meets them, after RoPE: [layer][position][head][channel].
class AttentionInputs {
 public:
  enum Part { query, key, value };

  explicit AttentionInputs(size_t length) : tokens(length) {
    for (auto& part : parts_) part.resize(kShape.layers * tokens * kShape.heads, Vector(kSize));
  }
  AttentionInputs(size_t length, Numbers numbers) : AttentionInputs(length) {
    for (auto& part : parts_) {
      for (Vector& vector : part) std::ranges::copy(numbers.reals(kSize, 2), vector.begin());
    }
  }

  Vector& at(Part part, size_t layer, size_t position, size_t head) {
    return parts_[part][(layer * tokens + position) * kShape.heads + head];
  }

  Findings analyze(EngineOptions options, AnalysisOptions study) {
    options.kernels = &tested_kernels();
    options.cache.key_type = SlotType::f32;
    options.cache.value_type = SlotType::f32;
    Analyzer analyzer(kShape, options, std::move(study));
    LaidOut<Team> team(options.threads);
    REQUIRE(team->start().ok());
    LaidOut<Projections> projections(kShape, options.chunk);
    for (size_t first = 0; first < tokens; first += options.chunk) {
      const size_t rows = std::min(options.chunk, tokens - first);
      for (size_t layer = 0; layer < kShape.layers; ++layer) {
        for (size_t row = 0; row < rows; ++row) project(layer, first + row, *projections, row);
        team->run([&](Worker& worker) {
          analyzer.look(worker, {layer, rows, projections->queries, *projections});
        });
      }
      analyzer.advance(rows);
    }
    return analyzer.findings();
  }

  // The softmax of one query over the tokens in `kept`.
  Vector attention(size_t layer, size_t position, size_t head, const std::vector<size_t>& kept) {
    const Vector& asking = at(query, layer, position, head);
    Vector weights;
    for (const size_t token : kept) {
      const Vector& asked = at(key, layer, token, head / kShape.group());
      const double product = std::inner_product(asking.begin(), asking.end(), asked.begin(), 0.0);
      weights.push_back(std::exp(product / std::sqrt(kSize)));
    }
    const double sum = std::reduce(weights.begin(), weights.end());
    for (double& weight : weights) weight /= sum;
    return weights;
  }

  // A layer's output, when each query head attends to the tokens that `kept` gives it.
  Vector output(size_t layer, size_t position,
                const std::function<std::vector<size_t>(size_t head)>& kept) {
    Vector result(kShape.heads * kSize);
    for (size_t head = 0; head < kShape.heads; ++head) {
      const std::vector<size_t> own = kept(head);
      const Vector weights = attention(layer, position, head, own);
      for (size_t i = 0; i < own.size(); ++i) {
        const Vector& mixed = at(value, layer, own[i], head / kShape.group());
        for (size_t c = 0; c < kSize; ++c) result[head * kSize + c] += weights[i] * mixed[c];
      }
    }
    return result;
  }

  size_t tokens;

 private:
  // Turns queries and keys backward, so that RoPE restores them.
  void project(size_t layer, size_t position, const Projections& into, size_t row) {
    const auto write = [&](Part part, size_t heads, size_t turns, float* out) {
      for (size_t i = 0; i < heads * kSize; i += 2) {
        const Vector& vector = at(part, layer, position, i / kSize);
        const double speed = std::pow(kShape.rope->base, -fraction(i % kSize, kSize));
        const std::complex<double> pair = std::complex(vector[i % kSize], vector[i % kSize + 1]) /
                                          std::polar(1.0, static_cast<double>(turns) * speed);
        out[i] = static_cast<float>(pair.real());
        out[i + 1] = static_cast<float>(pair.imag());
      }
    };
    write(query, kShape.heads, position, into.queries[row]);
    write(key, kShape.kv_heads, position, into.keys[row]);
    write(value, kShape.kv_heads, 0, into.values[row]);
  }

  std::array<std::vector<Vector>, 3> parts_;
};

std::vector<size_t> up_to(size_t position) {
  std::vector<size_t> tokens(position + 1);
  std::iota(tokens.begin(), tokens.end(), 0);
  return tokens;
}

std::vector<size_t> best_tokens(const Vector& attention, size_t budget) {
  std::vector<size_t> tokens = up_to(attention.size() - 1);
  std::ranges::sort(tokens, [&](size_t a, size_t b) { return attention[a] > attention[b]; });
  tokens.resize(std::min(tokens.size(), budget));
  return tokens;
}

double error_of(const Vector& output, const Vector& exact) {
  double distance = 0;
  double norm = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    distance = std::hypot(distance, output[i] - exact[i]);
    norm = std::hypot(norm, exact[i]);
  }
  return distance / norm;
}

// The errors at one budget and the final holders, from the definitions.
struct PlainRun {
  PlainRun(AttentionInputs& script, const PlainHead& empty, size_t stride = 1)
      : holders(script.tokens) {
    const size_t half = script.tokens / 2;
    const double weight = fraction(1, kShape.layers * divide_up(script.tokens - half, stride));
    for (size_t layer = 0; layer < kShape.layers; ++layer) {
      std::vector<PlainHead> heads(kShape.kv_heads, empty);
      for (size_t position = 0; position < script.tokens; ++position) {
        for (PlainHead& head : heads) head.add(position);
        const Vector evicting = script.output(layer, position, [&](size_t head) {
          PlainHead& cache = heads[head / kShape.group()];
          std::vector<size_t> kept;
          for (const PlainHead::Entry& entry : cache.entries) kept.push_back(entry.position);
          cache.observe(script.attention(layer, position, head, kept));
          return kept;
        });
        if (position < half || (position - half) % stride != 0) continue;
        const Vector exact =
            script.output(layer, position, [&](size_t) { return up_to(position); });
        const Vector best = script.output(layer, position, [&](size_t head) {
          return best_tokens(script.attention(layer, position, head, up_to(position)), empty.slots);
        });
        policy += weight * error_of(evicting, exact);
        oracle += weight * error_of(best, exact);
      }
      for (const PlainHead& head : heads) {
        for (const PlainHead::Entry& entry : head.entries) ++holders[entry.position];
      }
    }
  }

  double policy = 0;
  double oracle = 0;
  std::vector<size_t> holders;
};

std::vector<size_t> budgets_of(const Findings& findings) {
  std::vector<size_t> budgets;
  for (const OutputError& error : findings.errors) budgets.push_back(error.budget);
  return budgets;
}

TEST_CASE("a map is the softmax of its own query, across tiles, blocks and passes") {
  AttentionInputs script(203, Numbers(1));
  AnalysisOptions study{.tokens = script.tokens};
  for (const size_t position : {0, 15, 16, 49, 50, 127, 128, 202}) {
    study.maps.push_back({position % 2, position % 4, position});
  }
  for (const AttentionMap& map : script.analyze({.chunk = 50}, study).maps) {
    CAPTURE(map.position);
    const Vector expected =
        script.attention(map.layer, map.position, map.head, up_to(map.position));
    CHECK(relative_error(map.attention, expected) < 1e-5);
    std::vector<size_t> pivotal = up_to(map.position);
    std::erase_if(pivotal, [&](size_t i) { return expected[i] <= fraction(1, expected.size()); });
    CHECK(map.pivotal() == pivotal);
  }
}

TEST_CASE("persistence counts the first half's tokens that both halves look at") {
  // Channel c of a query asks for token kAsked[c].
  constexpr size_t kAsked[kSize] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 100, 150};
  AttentionInputs script(200);
  const auto look_at = [&](size_t layer, size_t position, const std::set<size_t>& channels) {
    for (size_t head = 0; head < kShape.heads; ++head) {
      for (const size_t c : channels)
        script.at(AttentionInputs::query, layer, position, head)[c] = 8;
    }
  };
  for (size_t layer = 0; layer < kShape.layers; ++layer) {
    for (size_t i = 0; i < kSize * kShape.kv_heads; ++i) {
      const size_t channel = i % kSize;
      script.at(AttentionInputs::key, layer, kAsked[channel], i / kSize)[channel] = 8;
    }
    for (size_t position = 0; position < 100; ++position) look_at(layer, position, {0});
    look_at(layer, 99, {1, 2, 3, 4});
  }
  for (size_t position = 100; position < 200; ++position) {
    look_at(0, position, position == 100 ? std::set<size_t>{0, 1, 2, 9} : std::set<size_t>{0, 15});
    // In layer 1, each head looks at a token of its own.
    for (size_t head = 0; const size_t channel : {0, 7, 8, 14}) {
      script.at(AttentionInputs::query, 1, position, head++)[channel] = 8;
    }
  }

  const std::vector<Persistence> layers = script.analyze({}, {.tokens = 200}).layers;
  CHECK(layers.at(0).ratio == 0.75);     // Tokens 0, 1 and 2, but not 9. Token 150 is too late.
  CHECK(layers.at(1).ratio == 1 / 3.0);  // The last head never looks back.
  CHECK(layers[0].pivotal_share == 0.05);
  double shares = fraction(4, 101);
  for (size_t seen = 102; seen <= 200; ++seen) shares += fraction(seen > 150 ? 2 : 1, seen);
  CHECK(layers[0].query_share == doctest::Approx(shares / 100).epsilon(1e-6));
}

TEST_CASE("a layer that never looks back has no persistence ratio") {
  AttentionInputs script(2);
  for (size_t head = 0; head < kShape.heads; ++head) {
    script.at(AttentionInputs::query, 0, 1, head)[0] =
        script.at(AttentionInputs::key, 0, 1, head)[0] = 4;
  }
  const Findings findings = script.analyze({}, {.tokens = 2});
  CHECK(std::isnan(findings.layers[0].ratio));
  CHECK(json_report(findings).find(R"("layers":[{"persistence":null)") != std::string::npos);
}

TEST_CASE("errors and holders are those of the policy and the oracle as they are defined") {
  AttentionInputs script(203, Numbers(2));
  for (const std::string policy : {"scissorhands", "window", "paper"}) {
    CAPTURE(policy);
    const size_t pins = policy == "paper" ? 0 : 9;
    const Findings findings =
        script.analyze({.cache = {.budget = 85, .policy = find_policy(policy)}, .chunk = 37},
                       {.tokens = script.tokens, .pinned = pins});
    CHECK(findings.budget == 80);
    CHECK(budgets_of(findings) == std::vector<size_t>{48, 64, 80, 96, 160});
    for (const OutputError& error : findings.errors) {
      CAPTURE(error.budget);
      const PlainRun plain(script, {policy, error.budget, pins, kShape.trained_context});
      CHECK(error.policy == doctest::Approx(plain.policy).epsilon(1e-5));
      CHECK(error.oracle == doctest::Approx(plain.oracle).epsilon(1e-5));
      if (error.budget == findings.budget) CHECK(findings.holders == plain.holders);
    }
  }
}

TEST_CASE("a long text is sampled at an odd stride") {
  AttentionInputs script(520, Numbers(6));
  const OutputError error = script.analyze({}, {.tokens = script.tokens}).errors.front();
  const PlainRun plain(script, {"scissorhands", error.budget, 4, kShape.trained_context}, 3);
  CHECK(error.policy == doctest::Approx(plain.policy).epsilon(1e-5));
  CHECK(error.oracle == doctest::Approx(plain.oracle).epsilon(1e-5));
}

TEST_CASE("a budget that covers the text loses nothing") {
  AttentionInputs script(90, Numbers(3));
  const Findings findings = script.analyze({.cache = {.budget = 96}}, {.tokens = 90});
  CHECK(findings.kept_share(findings.errors.back().budget) == 1);
  CHECK(findings.errors.back().policy < 1e-5);
  CHECK(findings.errors.back().oracle == 0);
  CHECK(findings.holders == std::vector<size_t>(90, findings.kv_heads));
}

TEST_CASE("a budget is measured once, and only if it has room for the pins") {
  AttentionInputs script(256, Numbers(4));
  const Findings findings =
      script.analyze({.cache = {.budget = 128, .max_pinned = 40}}, {.tokens = 256, .pinned = 40});
  CHECK(budgets_of(findings) == std::vector<size_t>{96, 128, 192});
}

TEST_CASE("where heads differ in size, the budget is their mean") {
  AttentionInputs script(256, Numbers(7));
  const Findings findings =
      script.analyze({.cache = {.budget = 80, .late = true}}, {.tokens = 256});
  CHECK(findings.budget == 80);
  CHECK(std::reduce(findings.holders.begin(), findings.holders.end()) == 80 * findings.kv_heads);
}

TEST_CASE("the findings are the same bits for any threads and chunks") {
  AttentionInputs script(150, Numbers(5));
  const auto report = [&](size_t threads, size_t chunk) {
    return json_report(script.analyze({.cache = {.budget = 48}, .threads = threads, .chunk = chunk},
                                      {.tokens = 150, .maps = {{1, 3, 140}}}));
  };
  CHECK(report(1, 128) == report(3, 21));
}

}  // namespace
}  // namespace shears
