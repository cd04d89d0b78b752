// What read_tokenizer makes of the tokenizers whose result depends on their family.
#include "tools/support/convert/tokenizer_json.h"

#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "tests/runtime/text/text_model.h"
#include "tests/support/against_naive.h"

namespace shears {
namespace {

// The tokenizer of another family's fixture, for a test to edit.
struct BorrowedTokenizer {
  explicit BorrowedTokenizer(const char* family)
      : json(nlohmann::json::parse(read_file(kFamilies / family / "tokenizer.json"))) {}

  void set_pattern(const char* pattern) {
    json["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = pattern;
  }
  VocabularySpec read_as(const std::string& model_type) const {
    const TempFolder folder;
    write_file(folder / "tokenizer.json", json.dump());
    const nlohmann::json config = {{"model_type", model_type}, {"bos_token_id", 1}};
    return read_tokenizer(folder.path(), JsonValue::parse(config.dump(), "config.json"), 340);
  }

  nlohmann::json json;
};

TEST_CASE("LFM2's tokenizer is known in both spellings of its pattern") {
  BorrowedTokenizer tokenizer("granite4");
  CHECK(tokenizer.read_as("granite").pre_tokenizer == "dbrx");
  CHECK(tokenizer.read_as("lfm2").pre_tokenizer == "lfm2");
  tokenizer.set_pattern(R"('(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                        R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s)");
  CHECK(tokenizer.read_as("lfm2").pre_tokenizer == "lfm2");
}

TEST_CASE("Qwen3.5's tokenizer is known by its pattern, and only with NFC") {
  BorrowedTokenizer tokenizer("qwen3");
  CHECK(tokenizer.read_as("qwen3_5").pre_tokenizer == "qwen2");
  tokenizer.set_pattern(R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
                        R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)");
  CHECK(tokenizer.read_as("qwen3_5").pre_tokenizer == "qwen35");
  tokenizer.json["normalizer"] = nullptr;
  CHECK_THROWS_WITH(tokenizer.read_as("qwen3_5"), doctest::Contains("steps are 'Split(Qwen3.5)"));
}

TEST_CASE("Gemma 4's tokenizer keeps its merges, gets a BOS, and shows where a thought is") {
  BorrowedTokenizer tokenizer("gemma3");
  tokenizer.json["post_processor"] = nullptr;
  tokenizer.json["added_tokens"].push_back(
      {{"id", 330}, {"content", "<|channel>"}, {"special", true}});
  tokenizer.json["added_tokens"].push_back(
      {{"id", 331}, {"content", "<|tool>"}, {"special", true}});
  const VocabularySpec scored = tokenizer.read_as("gemma3_text");
  const VocabularySpec listed = tokenizer.read_as("gemma4_text");
  CHECK(scored.merges.empty());
  CHECK(listed.merges.size() == tokenizer.json["model"]["merges"].size());

  const auto model_of = [](const VocabularySpec& vocabulary) {
    TinyVocabulary file;
    file.metadata = describe_model(kLlama, kTinyShape, WeightType::f32, vocabulary);
    return file;
  };
  TextModel gemma3(model_of(scored));
  TextModel gemma4(model_of(listed));
  const std::string text = "then the  other \u7f8a\n\nwent";
  CHECK(gemma4.encode(text) == gemma3.encode(text));
  CHECK(gemma4.decode(gemma4.encode(text)) == text);
  CHECK(gemma4.decode({330, 331}) == "<|channel>");
  CHECK(gemma4.tokenizer().leading_bos() == 1);
}

}  // namespace
}  // namespace shears
