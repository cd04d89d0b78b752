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

// The tokens of a text that is cut into words and merged, but not normalized.
Tokens encode_as_it_is(std::string_view text, const Tokenizer& tokenizer) {
  WordSplitter splitter;
  REQUIRE(splitter.build(tokenizer.pre_tokenizer().pattern).ok());
  LaidOut<WordMerger> merger;
  Tokens tokens;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, splitter.first_word_size(text));
    std::ranges::copy(merger->encode(word, false, tokenizer), std::back_inserter(tokens));
    text.remove_prefix(word.size());
  }
  return tokens;
}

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
    // llama.cpp skips the NFC of Qwen's tokenizers, which would join these accents to their
    // letters.
    const bool is_decomposed =
        model.tokenizer().pre_tokenizer().nfc &&
        (text.find("a\u0300") != text.npos || text.find("e\u0301") != text.npos);
    CHECK((is_decomposed ? encode_as_it_is(text, model.tokenizer()) : model.encode(text)) ==
          Tokens(std::istream_iterator<Token>(ids), {}));
  }
  for (const auto& [text, tokens] : more) CHECK(model.encode(text) == tokens);
}

TEST_CASE("gpt-2") { check_cases("gpt-2"); }
TEST_CASE("starcoder") { check_cases("starcoder"); }
TEST_CASE("llama-spm") { check_cases("llama-spm"); }
TEST_CASE("llama-bpe") { check_cases("llama-bpe", {{" Vi\u1ec7t", {101798}}}); }
TEST_CASE("qwen2") { check_cases("qwen2", {{"->", {405}}, {"\u00e9", {963}}, {"e\u0301", {963}}}); }
TEST_CASE("qwen35") { check_cases("qwen35", {{"\u00e9", {963}}, {"e\u0301", {963}}}); }
TEST_CASE("gemma-4") { check_cases("gemma-4"); }
TEST_CASE("phi-3") { check_cases("phi-3"); }
TEST_CASE("refact") { check_cases("refact"); }

}  // namespace
}  // namespace shears
