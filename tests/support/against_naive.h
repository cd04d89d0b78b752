// Compares an engine's logits on random tokens with those of the naive decoder.
#pragma once

#include <doctest/doctest.h>

#include "tests/support/naive_decoder.h"
#include "tests/support/numbers.h"
#include "tests/support/test_engine.h"

namespace shears {

// Marks a case that decodes so much that, under emulation, only the full run has the time.
inline const doctest::test_suite kSlow("slow");

// What float arithmetic may differ by.
inline constexpr double kRounding = 2e-4;

inline EngineOptions exact_cache(const char* policy, size_t budget) {
  return {.cache = {.budget = budget,
                    .policy = find_policy(policy),
                    .key_type = SlotType::f32,
                    .value_type = SlotType::f32}};
}

inline std::vector<PlainHead> plain_heads(const Shape& shape, const CacheOptions& cache,
                                          size_t pins = 0) {
  const std::string policy(cache.policy->name);
  const Budget budget = *Budget::split(shape, cache);
  pins = std::max<size_t>(pins, policy == "paper" || policy == "none" ? 0 : 4);
  // With learned positions no key is ever out of reach.
  const size_t reach = shape.trained_context * (shape.has_learned_positions() ? 2 : 1);
  std::vector<PlainHead> heads;
  for (size_t i = 0; i < shape.layers * shape.kv_heads; ++i) {
    const size_t window = shape.window_of(i / shape.kv_heads);
    heads.push_back({policy, budget.slots(i / shape.kv_heads, i % shape.kv_heads),
                     window > 0 ? 0 : pins, reach, window});
  }
  return heads;
}

inline double error_against_naive(const TinyModel& tiny, const EngineOptions& options, size_t count,
                                  size_t pins = 0) {
  const TestEngine engine(tiny, options);
  REQUIRE(engine.conversation().cache().pin(pins).ok());
  const Shape& shape = engine.model().shape();
  const std::vector<Token> tokens = Numbers(count).tokens(count, shape.vocabulary);
  return relative_error(
      engine.logits_of(tokens, 37),
      naive_logits(engine.model(), tokens, plain_heads(shape, options.cache, pins)));
}

}  // namespace shears
