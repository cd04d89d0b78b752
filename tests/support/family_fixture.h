// Checks a GGUF file against a folder of tests/fixtures/families, which make_families.py describes.
#pragma once

#include <iterator>
#include <sstream>

#include "tests/support/against_naive.h"
#include "tests/support/temp_folder.h"

namespace shears {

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
