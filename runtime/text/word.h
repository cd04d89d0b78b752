// Cuts a text into words, and merges the bytes of each word into tokens.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "runtime/base/arena.h"
#include "runtime/base/status.h"
#include "runtime/text/tokenizer.h"

struct pcre2_real_code_8;
struct pcre2_real_match_data_8;

namespace shears {

class WordSplitter {
 public:
  // PCRE2 takes a few KiB of heap here, and nothing later. Where the system forbids generated
  // code, its interpreter serves.
  Status build(const char* pattern);

  // The size of the first word of `text`, which is valid UTF-8 and not empty.
  size_t first_word_size(std::string_view text);

 private:
  struct Free {
    void operator()(pcre2_real_code_8* code) const;
    void operator()(pcre2_real_match_data_8* data) const;
  };

  int match(std::string_view text);

  std::unique_ptr<pcre2_real_code_8, Free> code_;
  std::unique_ptr<pcre2_real_match_data_8, Free> match_;
};

// Byte-pair encoding of one word, in fixed scratch and n log n time.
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
