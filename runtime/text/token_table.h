// The bytes of every token, and the way back from bytes to a token.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/base/arena.h"
#include "runtime/text/hash_index.h"
#include "runtime/text/vocabulary.h"

namespace shears {

class TokenTable {
 public:
  TokenTable(Arena& arena, const Vocabulary& vocabulary);
  void build(const Vocabulary& vocabulary);

  size_t size() const { return kinds_.size(); }
  TokenKind kind(Token token) const { return kinds_[token]; }
  std::string_view text(Token token) const {
    return {bytes_.data() + starts_[token], starts_[token + 1] - starts_[token]};
  }

  // Each gives kNoToken if there is none. Of two tokens with the same bytes, a normal one wins.
  Token find(std::string_view bytes) const;
  // The same, of those that ordinary text may become.
  Token find_ordinary(std::string_view bytes) const;
  Token of_byte(char byte) const { return of_byte_[static_cast<uint8_t>(byte)]; }
  // The longest added token that `bytes` start with, or control token of at most `control_bytes`.
  Token whole_token_at(std::string_view bytes, size_t control_bytes) const;
  // False if no added or control token starts with `byte`.
  bool may_start_whole_token(char byte) const { return starts_whole_[static_cast<uint8_t>(byte)]; }
  size_t longest_whole_token() const;  // In bytes.
  // Whether any token of a SentencePiece vocabulary has these two bytes in a row.
  bool may_join(char left, char right) const {
    return (pairs_[pair_index(left, right) / 8] >> pair_index(left, right) % 8 & 1) != 0;
  }

 private:
  static size_t pair_index(char left, char right) {
    return static_cast<uint8_t>(left) << 8 | static_cast<uint8_t>(right);
  }
  void copy_texts(const Vocabulary& vocabulary);
  void index_texts();
  void index_bytes();
  void list_whole_tokens();
  void mark_pairs();
  auto has_text(std::string_view bytes) const {
    return [this, bytes](uint32_t index) { return text(static_cast<Token>(index)) == bytes; };
  }

  std::span<char> bytes_;
  std::span<uint32_t> starts_;  // [tokens + 1] into bytes_
  std::span<TokenKind> kinds_;  // [tokens]
  HashIndex by_text_;
  std::span<Token> of_byte_;       // [256]
  std::span<Token> whole_tokens_;  // Sorted by text.
  std::span<bool> starts_whole_;   // [256]
  std::span<uint8_t> pairs_;       // A bit for each two bytes, or empty.
};

}  // namespace shears
