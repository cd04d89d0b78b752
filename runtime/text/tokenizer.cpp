#include "runtime/text/tokenizer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cinttypes>
#include <functional>

#include "runtime/base/limits.h"

namespace shears {
namespace {

constexpr size_t kByteValues = 256;

uint64_t hash(std::string_view text) { return std::hash<std::string_view>()(text); }

size_t decode_entry(Spelling spelling, const Vocabulary::Entry& entry, char* out) {
  if (entry.kind == TokenKind::byte) {
    *out = *decode_byte_name(entry.text);
    return 1;
  }
  const bool spelled = entry.kind == TokenKind::normal ||
                       (entry.kind == TokenKind::added && spelling == Spelling::sentence_piece);
  return spelled ? decode_spelling(spelling, entry.text, out)
                 : entry.text.copy(out, entry.text.size());
}

// The higher score has the lower rank, and equal ones the same.
uint32_t rank_of_score(float score) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);
  return bits > INT32_MAX ? bits : INT32_MAX - bits;
}

Token spelled_by(Token left, Token right, const TokenTable& tokens) {
  std::array<char, 2 * limits::kTokenBytes> bytes;
  if (tokens.kind(left) == TokenKind::byte || tokens.kind(right) == TokenKind::byte)
    return kNoToken;
  size_t size = tokens.text(left).copy(bytes.data(), limits::kTokenBytes);
  size += tokens.text(right).copy(&bytes[size], limits::kTokenBytes);
  return tokens.find_ordinary({bytes.data(), size});
}

}  // namespace

TokenTable::TokenTable(Arena& arena, const Vocabulary& vocabulary)
    : bytes_(arena.take<char>(vocabulary.totals().text_bytes)),
      starts_(arena.take<uint32_t>(vocabulary.size() + 1)),
      kinds_(arena.take<TokenKind>(vocabulary.size())),
      strips_(arena.take<uint8_t>(vocabulary.totals().any_strips ? vocabulary.size() : 0)),
      by_text_(arena, vocabulary.size()),
      of_byte_(arena.take<Token>(kByteValues)),
      whole_tokens_(arena.take<Token>(vocabulary.totals().whole_tokens)),
      starts_whole_(arena.take<bool>(kByteValues)),
      pairs_(arena.take<uint8_t>(
          vocabulary.spelling() == Spelling::sentence_piece ? kByteValues * kByteValues / 8 : 0)) {}

void TokenTable::build(const Vocabulary& vocabulary) {
  copy_texts(vocabulary);
  index_texts();
  index_bytes();
  list_whole_tokens();
  if (!pairs_.empty()) mark_pairs();
}

void TokenTable::copy_texts(const Vocabulary& vocabulary) {
  size_t used = 0;
  starts_[0] = 0;
  vocabulary.for_each([&](const Vocabulary::Entry& entry) {
    used += decode_entry(vocabulary.spelling(), entry, bytes_.data() + used);
    starts_[entry.token + 1] = static_cast<uint32_t>(used);
    kinds_[entry.token] = entry.kind;
    if (any_strips()) strips_[entry.token] = entry.strips;
  });
}

void TokenTable::index_texts() {
  by_text_.clear();
  for (const TokenKind wanted : {TokenKind::normal, TokenKind::added, TokenKind::control}) {
    for (uint32_t i = 0; i < size(); ++i) {
      if (kinds_[i] != wanted) continue;
      const std::string_view bytes = text(static_cast<Token>(i));
      by_text_.insert(hash(bytes), i, has_text(bytes));
    }
  }
}

void TokenTable::index_bytes() {
  for (size_t value = 0; value < kByteValues; ++value) {
    const auto byte = static_cast<char>(value);
    of_byte_[value] = find_ordinary({&byte, 1});
  }
  for (Token token = 0; token < static_cast<Token>(size()); ++token) {
    if (kind(token) == TokenKind::byte) of_byte_[static_cast<uint8_t>(text(token).front())] = token;
  }
}

void TokenTable::mark_pairs() {
  std::ranges::fill(pairs_, 0);
  for (Token token = 0; token < static_cast<Token>(size()); ++token) {
    const std::string_view bytes = kind(token) == TokenKind::normal ? text(token) : "";
    for (size_t i = 1; i < bytes.size(); ++i) {
      const size_t index = pair_index(bytes[i - 1], bytes[i]);
      pairs_[index / 8] |= static_cast<uint8_t>(1 << index % 8);
    }
  }
}

void TokenTable::list_whole_tokens() {
  std::ranges::fill(starts_whole_, false);
  auto out = whole_tokens_.begin();
  for (Token token = 0; token < static_cast<Token>(size()); ++token) {
    if (!is_matched_whole(kind(token))) continue;
    *out++ = token;
    starts_whole_[static_cast<uint8_t>(text(token).front())] = true;
  }
  std::ranges::sort(whole_tokens_, {}, [&](Token token) { return std::pair(text(token), token); });
}

Token TokenTable::find(std::string_view bytes) const {
  const uint32_t index = by_text_.find(hash(bytes), has_text(bytes));
  return index == HashIndex::kAbsent ? kNoToken : static_cast<Token>(index);
}

Token TokenTable::find_ordinary(std::string_view bytes) const {
  const Token token = find(bytes);
  return token != kNoToken && kind(token) != TokenKind::control ? token : kNoToken;
}

size_t TokenTable::longest_whole_token() const {
  size_t longest = 0;
  for (const Token token : whole_tokens_) longest = std::max(longest, text(token).size());
  return longest;
}

Token TokenTable::whole_token_at(std::string_view bytes, size_t control_bytes) const {
  Token longest = kNoToken;
  // The tokens that start with the first `size` bytes. One that has no more sorts first.
  std::span<const Token> matching = whole_tokens_;
  for (size_t size = 1; size <= bytes.size(); ++size) {
    const auto last_byte = [&](Token token) { return text(token).substr(size - 1, 1); };
    const std::string_view wanted = bytes.substr(size - 1, 1);
    matching = {std::ranges::lower_bound(matching, wanted, {}, last_byte),
                std::ranges::upper_bound(matching, wanted, {}, last_byte)};
    if (matching.empty()) break;
    const Token first = matching.front();
    const bool allowed = kind(first) == TokenKind::added || size <= control_bytes;
    if (text(first).size() == size && allowed) longest = first;
  }
  return longest;
}

MergeTable::MergeTable(Arena& arena, const Vocabulary& vocabulary)
    : merges_(arena.take<Merge>(vocabulary.merges().size())),
      by_pair_(arena, vocabulary.merges().size()),
      token_ranks_(arena.take<uint32_t>(vocabulary.scores().size())) {}

Status MergeTable::build(const Vocabulary& vocabulary, const TokenTable& tokens) {
  // SentencePiece numbers its tokens by their scores, so the ids stand in for any that were lost.
  for (uint32_t i = 0; i < token_ranks_.size(); ++i) {
    token_ranks_[i] = vocabulary.scores_are_lost() ? i : rank_of_score(vocabulary.scores()[i]);
  }
  GgufStrings lines = vocabulary.merges();
  by_pair_.clear();
  for (uint32_t rank = 0; rank < merges_.size(); ++rank) {
    const std::string_view line = lines.pop();
    const std::optional<Merge> merge = parse(line, vocabulary.spelling(), tokens);
    if (!merge) {
      return fail(Code::bad_file,
                  "merge %" PRIu32 " is '%s'; it must be two tokens that together make a third",
                  rank, Printable(line).c_str());
    }
    // Ordinary text must never come out as a control token.
    if (tokens.kind(merge->result()) == TokenKind::control) continue;
    merges_[rank] = *merge;
    by_pair_.insert(merge->pair(), rank, joins(merge->pair()));
  }
  return {};
}

std::optional<MergeTable::Merge> MergeTable::parse(std::string_view line, Spelling spelling,
                                                   const TokenTable& tokens) {
  std::array<char, limits::kTokenBytes> bytes;
  const size_t space = line.find(' ', 1);
  if (space == std::string_view::npos || line.size() - 1 > bytes.size()) return std::nullopt;
  const size_t left = decode_spelling(spelling, line.substr(0, space), bytes.data());
  const size_t right = decode_spelling(spelling, line.substr(space + 1), bytes.data() + left);

  const std::string_view joined(bytes.data(), left + right);
  const std::array parts{tokens.find(joined.substr(0, left)), tokens.find(joined.substr(left)),
                         tokens.find(joined)};
  if (std::ranges::count(parts, kNoToken) > 0) return std::nullopt;
  return Merge(parts[0], parts[1], parts[2]);
}

uint32_t MergeTable::rank(Token left, Token right, const TokenTable& tokens) const {
  const uint64_t pair = Merge::pair_of(left, right);
  if (token_ranks_.empty()) return by_pair_.find(pair, joins(pair));
  const Token token = spelled_by(left, right, tokens);
  return token == kNoToken ? kNoMerge : token_ranks_[token];
}

Token MergeTable::result(uint32_t rank, Token left, Token right, const TokenTable& tokens) const {
  return token_ranks_.empty() ? merges_[rank].result() : spelled_by(left, right, tokens);
}

Tokenizer::Tokenizer(Arena& arena, const Vocabulary& vocabulary)
    : tokens_(arena, vocabulary),
      merges_(arena, vocabulary),
      end_tokens_(arena.take<Token>(vocabulary.totals().end_tokens)),
      pre_tokenizer_(vocabulary.pre_tokenizer()),
      leading_bos_(vocabulary.adds_bos() ? vocabulary.bos() : kNoToken),
      spelling_(vocabulary.spelling()),
      adds_space_(vocabulary.adds_space()) {}

Status Tokenizer::build(const Vocabulary& vocabulary) {
  tokens_.build(vocabulary);
  SHEARS_TRY(merges_.build(vocabulary, tokens_));

  auto end_token = end_tokens_.begin();
  vocabulary.for_each([&](const Vocabulary::Entry& entry) {
    if (entry.ends_generation) *end_token++ = entry.token;
  });
  return {};
}

std::string_view Tokenizer::piece(Token token) const {
  if (static_cast<size_t>(token) >= size()) return {};
  const TokenKind kind = tokens_.kind(token);
  return kind == TokenKind::control || kind == TokenKind::unused ? "" : tokens_.text(token);
}

std::string_view Tokenizer::spelled(Token token) const {
  return static_cast<size_t>(token) < size() ? tokens_.text(token) : "";
}

bool Tokenizer::ends_generation(Token token) const {
  return std::ranges::binary_search(end_tokens_, token);
}

}  // namespace shears
