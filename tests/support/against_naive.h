// Compares an engine's logits with those of the naive decoder, and with those of transformers.
#pragma once

#include <doctest/doctest.h>

#include <iterator>
#include <sstream>

#include "tests/support/naive_decoder.h"
#include "tests/support/numbers.h"
#include "tests/support/temp_folder.h"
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
  for (size_t i = 0; i < shape.all_kv_heads(); ++i) {
    const size_t window = shape.traits[shape.layer_of(i)].windowed ? *shape.window : 0;
    heads.push_back({policy, budget.layout(i).slots, window > 0 ? 0 : pins, reach, window});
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

// Checks a GGUF file against a folder of tests/fixtures/families, which make_families.py describes.

inline const std::filesystem::path kFamilies = SHEARS_FIXTURES "/families";

inline void check_against_transformers(const std::string& family,
                                       const std::filesystem::path& gguf) {
  constexpr size_t kLength = 80;
  constexpr size_t kStride = 19;
  CAPTURE(family);
  const std::string file = read_file(gguf);
  const auto bytes = std::as_bytes(std::span(file));
  const TestEngine engine(std::vector(bytes.begin(), bytes.end()), exact_cache("none", kLength));

  std::vector<Token> tokens;
  if (const Token bos = engine->tokenizer().leading_bos(); bos != kNoToken) tokens.push_back(bos);
  engine->encoder().encode({{read_file(kFamilies / "text.txt"), Controls::as_text}},
                           [&](Token token) { tokens.push_back(token); });
  std::istringstream ids(read_file(kFamilies / family / "ids.txt"));
  REQUIRE(tokens == std::vector<Token>(std::istream_iterator<Token>(ids), {}));

  const std::string stored = read_file(kFamilies / family / "logits.f32");
  std::vector<float> expected(stored.size() / sizeof(float));
  std::memcpy(expected.data(), stored.data(), stored.size());
  const std::vector<float> all = engine.logits_of(std::span(tokens).first(kLength), 37);
  std::vector<float> sampled;
  for (size_t i = 0; i < all.size(); i += kStride) sampled.push_back(all[i]);
  CHECK(relative_error(sampled, expected) < kRounding);
}

}  // namespace shears
