#include "runtime/text/word.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <bit>

#include "runtime/base/limits.h"
#include "runtime/base/utf8.h"

namespace shears {
namespace {

Status pcre2_failure(int error) {
  std::array<PCRE2_UCHAR, 128> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  const bool no_memory = error == PCRE2_ERROR_NOMEMORY || error == PCRE2_ERROR_HEAP_FAILED;
  return fail(no_memory ? Code::out_of_memory : Code::unsupported,
              "PCRE2 cannot prepare the pre-tokenizer's pattern: %s",
              reinterpret_cast<const char*>(message.data()));
}

}  // namespace

void WordSplitter::Free::operator()(pcre2_code* code) const { pcre2_code_free(code); }
void WordSplitter::Free::operator()(pcre2_match_data* data) const { pcre2_match_data_free(data); }

Status WordSplitter::build(const char* pattern) {
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern), PCRE2_ZERO_TERMINATED,
                            PCRE2_UTF | PCRE2_ANCHORED, &error, &error_offset, nullptr));
  if (!code_) return pcre2_failure(error);
#ifdef SHEARS_PCRE2_JIT
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
#endif

  match_.reset(pcre2_match_data_create(1, nullptr));
  if (!match_) return pcre2_failure(PCRE2_ERROR_NOMEMORY);
  // The interpreter allocates its frames on first use. The patterns repeat single characters only,
  // so no text needs more of them.
  error = match("a");
  return error < 0 ? pcre2_failure(error) : Status();
}

int WordSplitter::match(std::string_view text) {
  return pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0,
                     PCRE2_NO_UTF_CHECK, match_.get(), nullptr);
}

size_t WordSplitter::first_word_size(std::string_view text) {
  // Should PCRE2 ever give up, the text still advances.
  if (match(text) < 0) return read_utf8(text).size;
  return pcre2_get_ovector_pointer(match_.get())[1];
}

static_assert(std::has_single_bit(limits::kWordBytes) && limits::kWordBytes <= UINT16_MAX);

WordMerger::WordMerger(Arena& arena)
    : symbols_(arena.take<Token>(limits::kWordBytes)),
      links_(arena.take<Link>(limits::kWordBytes + 1)),
      ranks_(arena.take<uint32_t>(2 * limits::kWordBytes)) {}

std::span<const Token> WordMerger::encode(std::string_view word, bool spaced,
                                          const Tokenizer& tokenizer) {
  const TokenTable& tokens = tokenizer.tokens();
  count_ = 0;
  if (spaced) add_characters(" ", tokens);
  if (tokenizer.spelling() == Spelling::sentence_piece) {
    add_characters(word, tokens);
  } else if (const Token whole =
                 tokenizer.pre_tokenizer().whole_words ? tokens.find_ordinary(word) : kNoToken;
             whole != kNoToken) {
    symbols_[count_++] = whole;
  } else {
    add_bytes(word, tokens);
  }
  start(tokenizer);
  while (ranks_[1] != MergeTable::kNoMerge) merge(best_pair(), tokenizer);
  Token* first = symbols_.data();
  return {first, std::remove(first, first + count_, kNoToken)};
}

void WordMerger::add_bytes(std::string_view bytes, const TokenTable& tokens) {
  for (const char byte : bytes) {
    const Token token = tokens.of_byte(byte);
    if (token != kNoToken) symbols_[count_++] = token;
  }
}

void WordMerger::add_characters(std::string_view text, const TokenTable& tokens) {
  while (!text.empty()) {
    const std::string_view character = text.substr(0, read_utf8(text).size);
    text.remove_prefix(character.size());
    const Token token = tokens.find_ordinary(character == kSpaceMark ? " " : character);
    if (token == kNoToken) {
      add_bytes(character, tokens);
    } else {
      symbols_[count_++] = token;
    }
  }
}

void WordMerger::start(const Tokenizer& tokenizer) {
  for (size_t i = 0; i < count_; ++i) link(i, i + 1);

  leaves_ = std::bit_ceil(count_);
  for (size_t i = 0; i < leaves_; ++i) {
    ranks_[leaves_ + i] = i < count_ ? rank_at(i, tokenizer) : MergeTable::kNoMerge;
  }
  for (size_t node = leaves_ - 1; node > 0; --node) replay(node);
}

// The leftmost of the pairs with the best rank.
size_t WordMerger::best_pair() const {
  size_t node = 1;
  while (node < leaves_) node = ranks_[2 * node] == ranks_[1] ? 2 * node : 2 * node + 1;
  return node - leaves_;
}

void WordMerger::merge(size_t left, const Tokenizer& tokenizer) {
  const size_t right = links_[left].next;
  symbols_[left] = tokenizer.merges().result(ranks_[leaves_ + left], symbols_[left],
                                             symbols_[right], tokenizer.tokens());
  symbols_[right] = kNoToken;
  link(left, links_[right].next);

  set_rank(right, MergeTable::kNoMerge);
  set_rank(left, rank_at(left, tokenizer));
  if (left > 0) set_rank(links_[left].previous, rank_at(links_[left].previous, tokenizer));
}

void WordMerger::link(size_t left, size_t right) {
  links_[left].next = static_cast<uint16_t>(right);
  links_[right].previous = static_cast<uint16_t>(left);
}

uint32_t WordMerger::rank_at(size_t left, const Tokenizer& tokenizer) const {
  const size_t right = links_[left].next;
  if (right == count_) return MergeTable::kNoMerge;
  return tokenizer.merges().rank(symbols_[left], symbols_[right], tokenizer.tokens());
}

void WordMerger::set_rank(size_t left, uint32_t rank) {
  ranks_[leaves_ + left] = rank;
  for (size_t node = (leaves_ + left) / 2; node > 0; node /= 2) replay(node);
}

void WordMerger::replay(size_t node) {
  ranks_[node] = std::min(ranks_[2 * node], ranks_[2 * node + 1]);
}

}  // namespace shears
