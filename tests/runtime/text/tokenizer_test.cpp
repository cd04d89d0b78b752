#include "runtime/text/tokenizer.h"

#include <doctest/doctest.h>

#include "runtime/base/limits.h"
#include "tests/runtime/text/text_model.h"
#include "tests/support/mentions.h"

namespace shears {
namespace {

Status load(const TinyModel& model) {
  const std::vector<std::byte> file = model.bytes();
  SHEARS_LET(gguf, Gguf::parse(file));
  SHEARS_LET(vocabulary, Vocabulary::read(gguf));
  return LaidOut<Tokenizer>(vocabulary)->build(vocabulary);
}

void check_refused(const TinyModel& model, const std::string& part) {
  check_mentions(load(model).message(), part);
}

TEST_CASE("a bad vocabulary is refused with its fault") {
  TinyVocabulary file;
  REQUIRE(load(file).ok());

  SUBCASE("an unknown tokenizer model") {
    file.metadata["tokenizer.ggml.model"] = std::string("bert");
    check_refused(file, "'bert' is not supported");
  }
  SUBCASE("an unknown pre-tokenizer") {
    file.metadata["tokenizer.ggml.pre"] = std::string("new\x1b");
    check_refused(file, "'new\\x1b' is not supported; these are: gpt-2, smollm");
  }
  SUBCASE("a missing key") {
    file.metadata.erase("tokenizer.ggml.merges");
    check_refused(file, "tokenizer.ggml.merges");
  }
  SUBCASE("too many merges") {
    file.merges().resize(limits::kMerges + 1);
    check_refused(file, "has 2097153 merges; the limit is");
  }
  SUBCASE("no tokens") {
    file.texts().clear();
    check_refused(file, "has 0 tokens");
  }
  SUBCASE("arrays of different lengths") {
    file.types().pop_back();
    check_refused(file, "has 300 entries; tokenizer.ggml.tokens has 301");
  }
  SUBCASE("a type out of range") {
    file.types()[7] = -1;
    check_refused(file, "token 7 has type -1");
  }
  SUBCASE("a token that is too long") {
    file.add(std::string(limits::kTokenBytes, 'a'));
    CHECK(load(file).ok());
    file.texts().back() += 'a';
    check_refused(file, "token 301 has 1025 bytes");
  }
  SUBCASE("an id past the last token") {
    file.metadata["tokenizer.ggml.eos_token_id"] = uint32_t{301};
    check_refused(file, "eos_token_id is 301; the maximum token id is 300");
  }
  SUBCASE("a BOS that is wanted and missing") {
    file.metadata["tokenizer.ggml.add_bos_token"] = true;
    file.metadata.erase("tokenizer.ggml.bos_token_id");
    check_refused(file, "bos_token_id is missing");
  }
  SUBCASE("more tokens than the embedding has rows") {
    file.tensors = TinyModel().tensors;
    file.add("extra");
    check_refused(file, "has 302 tokens; token_embd.weight has rows for only 301");
  }
  SUBCASE("too many end tokens") {
    file.metadata["tokenizer.ggml.eos_token_ids"] = std::vector<int32_t>(limits::kEndTokens + 1);
    check_refused(file, "has 65 tokens; the limit is 64");
  }
  SUBCASE("strips that are not one for each token") {
    file.metadata["tokenizer.shears.token_strips"] = std::vector{0, 3};
    check_refused(file, "token_strips has 2 entries");
    file.metadata["tokenizer.shears.token_strips"] = std::vector<int32_t>(301, 4);
    check_refused(file, "is 4 for token 0");
  }
  SUBCASE("a merge that is not of tokens") {
    file.merges().emplace_back();
    for (const char* line : {"q z", "qq z", "he", "he ", " he", ""}) {
      file.merges().back() = line;
      check_refused(file, std::string("merge 32 is '") + line + "'");
    }
    file.merges().back() = "a " + std::string(5000, 'b');
    check_refused(file, "merge 32");
  }
}

TEST_CASE("a piece is a token's bytes, and nothing for markers and padding") {
  TinyVocabulary file;
  const Token added = file.add("Ġ<think>", kUserDefinedType);
  TextModel model(file);
  const Tokenizer& tokenizer = model.tokenizer();

  for (int value = 0; value < 256; ++value) {
    const auto byte = static_cast<char>(value);
    CHECK(tokenizer.piece(byte_token(byte)) == std::string(1, byte));
  }
  CHECK(tokenizer.piece(model.encode(" the").at(0)) == " the");
  CHECK(tokenizer.piece(added) == "Ġ<think>");
  for (const Token silent : {Token{kTinyTurnStart}, added - 1, added + 1, kNoToken}) {
    CHECK(tokenizer.piece(silent).empty());
  }
}

TEST_CASE("an end of turn stops generation and prints nothing, whatever the metadata says") {
  TinyVocabulary file;
  const Token eot = file.add("<|done|>", kControlType);
  const Token end_of_turn = file.add("<end_of_turn>");
  file.metadata["tokenizer.ggml.eot_token_id"] = static_cast<uint32_t>(eot);
  TextModel model(file);
  const Tokenizer& tokenizer = model.tokenizer();

  const Tokens ends = {kTinyEndOfText, kTinyTurnEnd, eot, end_of_turn};
  CHECK(std::ranges::equal(tokenizer.end_tokens(), ends));
  for (const Token token : ends) CHECK(tokenizer.ends_generation(token));
  CHECK(model.decode(ends).empty());
  CHECK_FALSE(tokenizer.ends_generation(kTinyTurnStart));
  CHECK_FALSE(tokenizer.ends_generation(byte_token('\n')));
}

TEST_CASE("Gemma 4 stops at the end of its turn and where it waits for a tool") {
  TinyVocabulary file;
  const Token turn = file.add("<|turn>");
  const Token end = file.add("<turn|>", kControlType);
  const Token wait = file.add("<|tool_response>", kUserDefinedType);
  const Token thought = file.add("<|channel>", kUserDefinedType);
  TextModel model(file);
  CHECK(std::ranges::equal(model.tokenizer().end_tokens(),
                           Tokens{kTinyEndOfText, kTinyTurnEnd, end, wait}));
  CHECK(model.decode({turn, thought, wait, end}) == "<|channel>");
  const std::string markers = "<|turn><turn|><|tool_response>";
  CHECK(model.encode(markers, Controls::parse) == Tokens{turn, end, wait});
  CHECK(model.decode(model.encode(markers)) == markers);
}

TEST_CASE("a file may list any tokens as ending generation") {
  TinyVocabulary file;
  file.metadata["tokenizer.ggml.eos_token_ids"] = std::vector{9, 7, 8, 7};
  CHECK(std::ranges::equal(TextModel(file).tokenizer().end_tokens(),
                           Tokens{kTinyEndOfText, kTinyTurnEnd, 7, 8, 9}));
}

TEST_CASE("Gemma 3's token for an image may lack a row of the embedding") {
  TinyVocabulary file;
  file.tensors = TinyModel().tensors;
  file.metadata["general.architecture"] = std::string("gemma3");
  file.add("<image_soft_token>", kUserDefinedType);
  TextModel model(file);
  CHECK(model.tokenizer().size() == 301);
  CHECK(model.decode(model.encode("<image_soft_token>")) == "<image_soft_token>");
  file.add("another");
  check_refused(file, "has rows for only 301");
}

TEST_CASE("a text starts with BOS only if the file asks for it") {
  TinyVocabulary file;
  file.metadata.erase("tokenizer.ggml.add_bos_token");
  CHECK(TextModel(file).tokenizer().leading_bos() == kNoToken);
  file.metadata["tokenizer.ggml.add_bos_token"] = true;
  CHECK(TextModel(file).tokenizer().leading_bos() == kTinyTurnStart);
}

}  // namespace
}  // namespace shears
