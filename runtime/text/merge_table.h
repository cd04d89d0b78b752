// The merges of a byte-pair encoding: which two tokens make a third, and in what order. A file
// lists them, or gives each token a score, by which any two that spell it merge.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/base/arena.h"
#include "runtime/base/status.h"
#include "runtime/model/gguf.h"
#include "runtime/text/hash_index.h"
#include "runtime/text/token_table.h"

namespace shears {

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
  struct Merge {
    Token left;
    Token right;
    Token result;
  };

  static std::optional<Merge> parse(std::string_view line, Spelling spelling,
                                    const TokenTable& tokens);
  auto joins(Token left, Token right) const {
    return [this, left, right](uint32_t rank) {
      return merges_[rank].left == left && merges_[rank].right == right;
    };
  }

  std::span<Merge> merges_;  // By rank.
  HashIndex by_pair_;
  std::span<uint32_t> token_ranks_;  // In place of both, if there are scores.
};

}  // namespace shears
