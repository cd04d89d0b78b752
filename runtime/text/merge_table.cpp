#include "runtime/text/merge_table.h"

#include <array>
#include <bit>
#include <cinttypes>

#include "runtime/base/limits.h"

namespace shears {
namespace {

uint64_t hash(Token left, Token right) {
  return static_cast<uint64_t>(left) * limits::kVocabulary + static_cast<uint64_t>(right);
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
    if (tokens.kind(merge->result) == TokenKind::control) continue;
    merges_[rank] = *merge;
    by_pair_.insert(hash(merge->left, merge->right), rank, joins(merge->left, merge->right));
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
  const Merge merge{tokens.find(joined.substr(0, left)), tokens.find(joined.substr(left)),
                    tokens.find(joined)};
  const bool known = merge.left != kNoToken && merge.right != kNoToken && merge.result != kNoToken;
  return known ? std::optional(merge) : std::nullopt;
}

uint32_t MergeTable::rank(Token left, Token right, const TokenTable& tokens) const {
  if (token_ranks_.empty()) return by_pair_.find(hash(left, right), joins(left, right));
  const Token token = spelled_by(left, right, tokens);
  return token == kNoToken ? kNoMerge : token_ranks_[token];
}

Token MergeTable::result(uint32_t rank, Token left, Token right, const TokenTable& tokens) const {
  return token_ranks_.empty() ? merges_[rank].result : spelled_by(left, right, tokens);
}

}  // namespace shears
