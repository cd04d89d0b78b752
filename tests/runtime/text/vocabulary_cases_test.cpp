// llama.cpp's published cases for real vocabularies, which are not part of this project.
#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <sstream>

#include "tests/runtime/text/text_model.h"
#include "tests/support/skip.h"
#include "tests/support/temp_folder.h"

namespace shears {
namespace {

using Cases = std::vector<std::pair<std::string, Tokens>>;

void check_cases(const std::string& name, const Cases& more = {}) {
  const char* folder = std::getenv("SHEARS_VOCABULARIES");
  const std::string path =
      std::string(folder == nullptr ? "." : folder) + "/ggml-vocab-" + name + ".gguf";
  if (!std::filesystem::exists(path)) skip("the vocabulary cases need llama.cpp's " + path);
  const std::string file = read_file(path);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(file));
  TextModel model(std::vector(bytes.begin(), bytes.end()));

  constexpr std::string_view kSeparator = "\n__ggml_vocab_test__\n";
  std::string texts = read_file(path + ".inp");
  std::istringstream lines(read_file(path + ".out"));
  REQUIRE(texts.find(kSeparator) != std::string::npos);
  while (!texts.empty()) {
    const std::string text = texts.substr(0, texts.find(kSeparator));
    texts.erase(0, text.size() + kSeparator.size());
    std::string line;
    REQUIRE(std::getline(lines, line).good());
    std::istringstream ids(line);
    CAPTURE(text);
    CHECK(model.encode(text) == Tokens(std::istream_iterator<Token>(ids), {}));
  }
  for (const auto& [text, tokens] : more) CHECK(model.encode(text) == tokens);
}

TEST_CASE("gpt-2") { check_cases("gpt-2"); }
TEST_CASE("starcoder") { check_cases("starcoder"); }
TEST_CASE("llama-spm") { check_cases("llama-spm"); }
TEST_CASE("llama-bpe") { check_cases("llama-bpe", {{" Vi\u1ec7t", {101798}}}); }
TEST_CASE("qwen2") { check_cases("qwen2", {{"->", {405}}, {"\u00e9", {963}}, {"e\u0301", {963}}}); }
TEST_CASE("gemma-4") { check_cases("gemma-4"); }

}  // namespace
}  // namespace shears
