// All that a model knows about tokens, in the arena, so that the file's pages can be released.
#pragma once

#include <span>
#include <string_view>

#include "runtime/base/arena.h"
#include "runtime/base/status.h"
#include "runtime/text/merge_table.h"
#include "runtime/text/token_table.h"
#include "runtime/text/vocabulary.h"

namespace shears {

// It is immutable once built, and a copy is a view of the same memory.
class Tokenizer {
 public:
  Tokenizer(Arena& arena, const Vocabulary& vocabulary);
  Status build(const Vocabulary& vocabulary);

  size_t size() const { return tokens_.size(); }
  // The token that every text starts with, or kNoToken. An Encoder does not add it.
  Token leading_bos() const { return leading_bos_; }

  // The bytes that `token` prints, which may be part of a character. Empty for a control token,
  // and for an id that is not in the vocabulary.
  std::string_view piece(Token token) const;
  // Whether it is the end of a text or of a turn.
  bool ends_generation(Token token) const;
  std::span<const Token> end_tokens() const { return end_tokens_; }

  Spelling spelling() const { return spelling_; }
  bool adds_space() const { return adds_space_; }
  const PreTokenizer& pre_tokenizer() const { return pre_tokenizer_; }
  const TokenTable& tokens() const { return tokens_; }
  const MergeTable& merges() const { return merges_; }

 private:
  TokenTable tokens_;
  MergeTable merges_;
  std::span<Token> end_tokens_;
  PreTokenizer pre_tokenizer_;
  Token leading_bos_;
  Spelling spelling_;
  bool adds_space_;
};

}  // namespace shears
