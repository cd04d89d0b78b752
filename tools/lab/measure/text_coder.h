// A model's tokenizer for whole strings, so that prompts can be measured before an engine is sized.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/model/model.h"
#include "runtime/text/encoder.h"
#include "tools/lab/measure/laid_out.h"
#include "tools/support/program/failure.h"

namespace shears {

class TextCoder {
 public:
  explicit TextCoder(const Model& model) : TextCoder(unwrap(Vocabulary::read(model.gguf()))) {}
  explicit TextCoder(const Vocabulary& vocabulary) : tokenizer_(vocabulary) {
    check(tokenizer_->build(vocabulary));
    check(encoder_->build(*tokenizer_));
  }

  const Tokenizer& tokenizer() { return *tokenizer_; }
  Encoder& encoder() { return *encoder_; }

  // It adds no BOS, and parses no control tokens.
  std::vector<Token> encode(std::string_view text) {
    std::vector<Token> tokens;
    encoder_->encode({{text, Controls::as_text}}, [&](Token token) { tokens.push_back(token); });
    return tokens;
  }

 private:
  LaidOut<Tokenizer> tokenizer_;
  LaidOut<Encoder> encoder_;
};

}  // namespace shears
