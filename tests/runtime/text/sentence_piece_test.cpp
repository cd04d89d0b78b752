#include <doctest/doctest.h>

#include "tests/runtime/text/text_model.h"
#include "tests/support/mentions.h"
#include "tests/support/numbers.h"

namespace shears {
namespace {

constexpr int32_t kByteType = 6;

// Earlier pieces have higher scores.
TinyVocabulary sentence_piece() {
  TinyVocabulary file;
  file.texts().resize(kTinyFirstByte);
  file.types().resize(kTinyFirstByte);
  for (unsigned byte = 0; byte < 256; ++byte) {
    std::array<char, 8> name{};
    std::snprintf(name.data(), name.size(), "<0x%02X>", byte);
    file.add(name.data(), kByteType);
  }
  for (const char* piece : {"bc", "ab", "\u2581a", "c\u2581", "\u2581\u2581", "aa", "\u2581", "a",
                            "b", "c", "\u00e9"}) {
    file.add(piece);
  }
  std::vector<float> scores;
  while (scores.size() < file.texts().size()) scores.push_back(-static_cast<float>(scores.size()));
  file.metadata["tokenizer.ggml.model"] = std::string("llama");
  file.metadata["tokenizer.ggml.scores"] = scores;
  return file;
}

std::string pieces_of(TextModel& model, std::string_view text,
                      Controls controls = Controls::as_text) {
  std::string pieces;
  for (const Token token : model.encode(text, controls))
    (pieces += model.tokenizer().piece(token)) += '|';
  return pieces;
}

TEST_CASE("pieces merge by their scores, across spaces too, and the rest falls back to bytes") {
  TextModel model(sentence_piece());
  CHECK(pieces_of(model, "abc") == " a|bc|");
  CHECK(pieces_of(model, "baaa") == " |b|aa|a|");
  CHECK(pieces_of(model, "c b") == " |c |b|");
  CHECK(pieces_of(model, "c\u2581b") == " |c |b|");
  CHECK(pieces_of(model, "\u00e9\u00e8\xff") == " |\u00e9|\xc3|\xa8|\xff|");
  CHECK(model.encode("").empty());
}

TEST_CASE("a text starts with a space, and what follows a control token has just one") {
  TinyVocabulary file = sentence_piece();
  TextModel model(file);
  CHECK(pieces_of(model, " b") == "  |b|");
  CHECK(pieces_of(model, "<|im_end|>a<|im_end|> a", Controls::parse) == "| a|| a|");
  model.encoder().continue_after(Follows::text);
  CHECK(pieces_of(model, "a") == "a|");

  file.metadata["tokenizer.ggml.add_space_prefix"] = false;
  TextModel without(file);
  CHECK(pieces_of(without, "a<|im_end|>a", Controls::parse) == "a||a|");
}

TEST_CASE("unless their files say otherwise, Gemma 3 adds no space and Phi-3's markers strip") {
  TinyVocabulary file = sentence_piece();
  file.metadata["general.architecture"] = std::string("gemma3");
  TextModel gemma(file);
  CHECK(pieces_of(gemma, "a") == "a|");

  file.metadata["general.architecture"] = std::string("phi3");
  TextModel phi(file);
  CHECK(pieces_of(phi, "<|im_end|>\n  a<|endoftext|>\na", Controls::parse) == "| a|| |\n|a|");
  file.metadata["tokenizer.shears.token_strips"] = std::vector<int32_t>(file.texts().size());
  TextModel plain(file);
  CHECK(pieces_of(plain, "<|im_end|>\na", Controls::parse) == "| |\n|a|");
}

TEST_CASE("a long SentencePiece text keeps its bytes, and its ids wherever it was cut") {
  TextModel model(sentence_piece());
  Numbers numbers(1);
  std::string text(40'000, 'a');
  while (text.size() < 80'000)
    text += std::array{"a", "b", "c", " ", "\u00e9", "\u7f8a"}[numbers.below(6)];
  const Tokens whole = model.encode(text);
  CHECK((model.decode(whole) == " " + text));
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view piece = rest.substr(0, numbers.below(900));
    model.feed(piece);
    rest.remove_prefix(piece.size());
  }
  CHECK((model.finish() == whole));
}

TEST_CASE("where all scores are equal, the file's merges decide, or else the ids") {
  TinyVocabulary file = sentence_piece();
  file.metadata["tokenizer.ggml.scores"] = std::vector<float>(file.texts().size(), -1000);
  file.merges() = {"a b", "b c"};
  TextModel by_merges(file);
  CHECK(pieces_of(by_merges, "cabc") == " |c|ab|c|");
  file.metadata.erase("tokenizer.ggml.merges");
  TextModel by_ids(file);
  CHECK(pieces_of(by_ids, "cabc") == " |c|a|bc|");
}

TEST_CASE("Gemma 4 merges by its list, adds no space, and always starts with BOS") {
  TinyVocabulary file = sentence_piece();
  file.metadata["tokenizer.ggml.model"] = std::string("gemma4");
  file.metadata["tokenizer.ggml.add_bos_token"] = false;
  file.merges() = {"a b", "b c", "\u2581 a"};
  TextModel model(file);
  CHECK(pieces_of(model, "abc aa\u00e8") == "ab|c| a|a|\xc3|\xa8|");
  CHECK(model.tokenizer().leading_bos() == kTinyTurnStart);

  // As ollama writes it: with the name and the scores of another kind, and bytes as normal tokens.
  file.metadata["general.architecture"] = std::string("gemma4");
  file.metadata["tokenizer.ggml.model"] = std::string("llama");
  std::ranges::replace(std::get<std::vector<int32_t>>(file.metadata["tokenizer.ggml.token_type"]),
                       6, 1);
  TextModel ollama(file);
  CHECK(pieces_of(ollama, "abc aa\u00e8") == "ab|c| a|a|\xc3|\xa8|");
  CHECK(ollama.tokenizer().leading_bos() == kTinyTurnStart);

  file.metadata.erase("tokenizer.ggml.merges");
  const std::vector<std::byte> bytes = file.bytes();
  check_mentions(Vocabulary::read(*Gguf::parse(bytes)).status().message(), "tokenizer.ggml.merges");
}

TEST_CASE("there must be a score for each token") {
  TinyVocabulary file = sentence_piece();
  file.add("more");
  const std::vector<std::byte> bytes = file.bytes();
  check_mentions(Vocabulary::read(*Gguf::parse(bytes)).status().message(),
                 "scores has 270 entries");
}

}  // namespace
}  // namespace shears
