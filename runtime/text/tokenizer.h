// All that a model knows about tokens, in the arena, so that the file's pages can be released.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/base/arena.h"
#include "runtime/base/limits.h"
#include "runtime/base/status.h"
#include "runtime/model/gguf.h"
#include "runtime/text/vocabulary.h"

namespace shears {

// A fixed hash table of indexes into an array that its owner keeps.
class HashIndex {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  // At most five eighths full, so that every search ends soon.
  HashIndex(Arena& arena, size_t entries) : buckets_(arena.take<uint32_t>(entries * 8 / 5 + 1)) {}

  void clear() { std::ranges::fill(buckets_, kAbsent); }

  // The index with this hash that `matches` accepts, or kAbsent.
  template <class Matches>
  uint32_t find(uint64_t hash, Matches matches) const {
    return buckets_[probe(hash, matches)];
  }

  // Does nothing if find() would succeed: the first of two equal entries wins.
  template <class Matches>
  void insert(uint64_t hash, uint32_t index, Matches matches) {
    uint32_t& bucket = buckets_[probe(hash, matches)];
    if (bucket == kAbsent) bucket = index;
  }

 private:
  template <class Matches>
  size_t probe(uint64_t hash, Matches matches) const {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    auto at = static_cast<size_t>(((hash * kGoldenRatio) >> 32) * buckets_.size() >> 32);
    while (buckets_[at] != kAbsent && !matches(buckets_[at])) {
      if (++at == buckets_.size()) at = 0;
    }
    return at;
  }

  std::span<uint32_t> buckets_;
};

// The bytes of every token, and the way back from bytes to a token.
class TokenTable {
 public:
  TokenTable(Arena& arena, const Vocabulary& vocabulary);
  void build(const Vocabulary& vocabulary);

  size_t size() const { return kinds_.size(); }
  TokenKind kind(Token token) const { return kinds_[token]; }
  // `side` is kStripsLeft or kStripsRight.
  bool strips(Token token, uint8_t side) const {
    return any_strips() && (strips_[token] & side) != 0;
  }
  bool any_strips() const { return !strips_.empty(); }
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
  std::span<uint8_t> strips_;   // [tokens], or empty.
  HashIndex by_text_;
  std::span<Token> of_byte_;       // [256]
  std::span<Token> whole_tokens_;  // Sorted by text.
  std::span<bool> starts_whole_;   // [256]
  std::span<uint8_t> pairs_;       // A bit for each two bytes, or empty.
};

// The merges of a byte-pair encoding: which two tokens make a third, and in what order. A file
// lists them, or gives each token a score, by which any two that spell it merge.
class MergeTable {
 public:
  // Above every real rank.
  static constexpr uint32_t kNoMerge = HashIndex::kAbsent;

  MergeTable(Arena& arena, const Vocabulary& vocabulary);
  // Fails if a merge refers to something that is not a token.
  Status build(const Vocabulary& vocabulary, const TokenTable& tokens);

  // Lower ranks merge first.
  uint32_t rank(Token left, Token right, const TokenTable& tokens) const;
  // `rank` is that of the two.
  Token result(uint32_t rank, Token left, Token right, const TokenTable& tokens) const;

 private:
  // Three tokens in eight bytes, since this is the largest table.
  class Merge {
   public:
    Merge(Token left, Token right, Token result)
        : bits_(pair_of(left, right) << kTokenBits | static_cast<uint64_t>(result)) {}

    static uint64_t pair_of(Token left, Token right) {
      return static_cast<uint64_t>(left) << kTokenBits | static_cast<uint64_t>(right);
    }
    uint64_t pair() const { return bits_ >> kTokenBits; }
    Token result() const { return static_cast<Token>(bits_ % limits::kVocabulary); }

   private:
    static constexpr int kTokenBits = 20;
    static_assert(limits::kVocabulary == 1 << kTokenBits);
    uint64_t bits_;
  };

  static std::optional<Merge> parse(std::string_view line, Spelling spelling,
                                    const TokenTable& tokens);
  auto joins(uint64_t pair) const {
    return [this, pair](uint32_t rank) { return merges_[rank].pair() == pair; };
  }

  std::span<Merge> merges_;  // By rank.
  HashIndex by_pair_;
  std::span<uint32_t> token_ranks_;  // In place of both, if there are scores.
};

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
  // The same, but a control token gives its spelling.
  std::string_view spelled(Token token) const;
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
