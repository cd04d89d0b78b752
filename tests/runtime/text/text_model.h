// The tiny model's vocabulary, open to edits, and a tokenizer built from any vocabulary.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "runtime/text/encoder.h"
#include "tests/support/tiny_model.h"
#include "tools/lab/measure/laid_out.h"

namespace shears {

using Tokens = std::vector<Token>;
using Strings = std::vector<std::string>;

// GGUF's token types.
inline constexpr int32_t kNormalType = 1;
inline constexpr int32_t kControlType = 3;
inline constexpr int32_t kUserDefinedType = 4;

inline Token byte_token(char byte) {
  return static_cast<Token>(kTinyFirstByte) + static_cast<uint8_t>(byte);
}

// A vocabulary-only file.
struct TinyVocabulary : TinyModel {
  TinyVocabulary() { tensors.clear(); }

  std::vector<std::string>& texts() { return array<std::string>("tokenizer.ggml.tokens"); }
  std::vector<int32_t>& types() { return array<int32_t>("tokenizer.ggml.token_type"); }
  std::vector<std::string>& merges() { return array<std::string>("tokenizer.ggml.merges"); }

  Token add(const std::string& text, int32_t type = kNormalType) {
    texts().push_back(text);
    types().push_back(type);
    return static_cast<Token>(texts().size() - 1);
  }
  Token add_merge(const std::string& left, const std::string& right) {
    merges().push_back(left + " " + right);
    return add(left + right);
  }

 private:
  template <class T>
  std::vector<T>& array(const char* key) {
    return std::get<std::vector<T>>(metadata.at(key));
  }
};

template <class T>
T require_ok(Result<T> result) {
  REQUIRE_MESSAGE(result.ok(), std::string(result.status().message()));
  return std::move(*result);
}

// Its blocks start dirty and its file is wiped once it is built, as nothing may rely on either.
class TextModel {
 public:
  explicit TextModel(const TinyModel& model = TinyVocabulary()) : TextModel(model.bytes()) {}
  explicit TextModel(std::vector<std::byte> file)
      : file_(std::move(file)),
        vocabulary_(require_ok(Vocabulary::read(require_ok(Gguf::parse(file_))))),
        tokenizer_(vocabulary_) {
    fill_spans(tokenizer_.bytes(), std::byte{0xa5});
    fill_spans(encoder_.bytes(), std::byte{0xa5});
    REQUIRE(tokenizer_->build(vocabulary_).ok());
    REQUIRE(encoder_->build(*tokenizer_).ok());
    std::ranges::fill(file_, std::byte{0});
  }

  const Tokenizer& tokenizer() { return *tokenizer_; }
  Encoder& encoder() { return *encoder_; }

  void feed(std::string_view text, Controls controls = Controls::as_text) {
    while (const auto token = encoder_->next(text, controls)) tokens_.push_back(*token);
  }
  // All the tokens since the last call.
  Tokens finish() {
    while (const auto token = encoder_->flush()) tokens_.push_back(*token);
    return std::exchange(tokens_, {});
  }
  Tokens encode(std::string_view text, Controls controls = Controls::as_text) {
    feed(text, controls);
    return finish();
  }
  std::string decode(const Tokens& tokens) {
    std::string text;
    for (const Token token : tokens) text += tokenizer_->piece(token);
    return text;
  }

 private:
  std::vector<std::byte> file_;
  Vocabulary vocabulary_;
  LaidOut<Tokenizer> tokenizer_;
  LaidOut<Encoder> encoder_;
  Tokens tokens_;
};

}  // namespace shears
