// Byte-pair encoding of one word, in fixed scratch and n log n time.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/base/arena.h"
#include "runtime/text/tokenizer.h"

namespace shears {

class WordMerger {
 public:
  explicit WordMerger(Arena& arena);

  // The tokens of `word`, and of a space before it if `spaced`: at most limits::kWordBytes in all.
  // They last until the next call. Bytes that have no token are left out before merging.
  std::span<const Token> encode(std::string_view word, bool spaced, const Tokenizer& tokenizer);

 private:
  struct Link {
    uint16_t previous;
    uint16_t next;
  };

  void add_bytes(std::string_view bytes, const TokenTable& tokens);
  void add_characters(std::string_view text, const TokenTable& tokens);
  void start(const Tokenizer& tokenizer);
  size_t best_pair() const;
  void merge(size_t left, const Tokenizer& tokenizer);
  void link(size_t left, size_t right);
  uint32_t rank_at(size_t left, const Tokenizer& tokenizer) const;
  void set_rank(size_t left, uint32_t rank);
  void replay(size_t node);

  // A symbol starts as one byte or character. One that was merged into its left neighbour holds
  // kNoToken.
  std::span<Token> symbols_;
  std::span<Link> links_;
  size_t count_ = 0;

  // A tournament: leaf `leaves_ + i` is the rank of merging symbol i with the next, and node n is
  // the lesser of nodes 2n and 2n + 1. So node 1 is the best rank in the word.
  std::span<uint32_t> ranks_;
  size_t leaves_ = 0;
};

}  // namespace shears
