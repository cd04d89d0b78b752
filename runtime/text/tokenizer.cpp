#include "runtime/text/tokenizer.h"

#include <algorithm>

namespace shears {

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

bool Tokenizer::ends_generation(Token token) const {
  return std::ranges::binary_search(end_tokens_, token);
}

}  // namespace shears
