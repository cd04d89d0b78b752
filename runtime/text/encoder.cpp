#include "runtime/text/encoder.h"

#include <algorithm>
#include <utility>

#include "runtime/base/limits.h"
#include "runtime/text/utf8.h"

namespace shears {
namespace {

// A pattern sees this much from the start of a word: the longest word, and the characters after it
// that decide where it ends.
constexpr size_t kPatternBytes = limits::kWordBytes + 4 * kUtf8Bytes;
// A word is encoded only once this much is held, or the text has ended. So nothing that looks at
// the text ever meets the end of a piece.
constexpr size_t kLookaheadBytes = kPatternBytes + limits::kTokenBytes;
static_assert(kLookaheadBytes < HeldText::kCapacity);

// Cuts an overlong word at the start of a character.
size_t within_limit(std::string_view word) {
  if (word.size() <= limits::kWordBytes) return word.size();
  size_t size = limits::kWordBytes;
  while (is_utf8_continuation(word[size])) --size;
  return size;
}

}  // namespace

void HeldText::take(std::string_view& text, Controls how) {
  if (begin + kLookaheadBytes > kCapacity) move_to_front();
  const size_t count = std::min(text.size(), kCapacity - end);
  std::copy_n(text.data(), count, bytes.data() + end);
  std::fill_n(controls.data() + end, count, how);
  end += count;
  text.remove_prefix(count);
}

void HeldText::move_to_front() {
  std::copy_n(bytes.data() + begin, size(), bytes.data());
  std::copy_n(controls.data() + begin, size(), controls.data());
  plain_end -= begin;
  end -= begin;
  begin = 0;
}

Encoder::Encoder(Arena& arena)
    : merger_(arena), held_(arena.take<HeldText>(1).data()), whole_token_(arena.take<Token>(1)) {}

Status Encoder::build(const Tokenizer& tokenizer) {
  tokenizer_ = tokenizer;
  reset();
  return splitter_.build(tokenizer.pre_tokenizer().pattern);
}

void Encoder::reset() {
  held_->clear();
  ready_ = {};
}

HeldText& Encoder::switch_to(HeldText& text) {
  if (!ready_.empty()) {
    held_->begin -= word_bytes_;
    held_->word_bytes = word_bytes_;
    held_->tokens_given = word_tokens_ - std::exchange(ready_, {}).size();
  }
  return *std::exchange(held_, &text);
}

std::optional<Token> Encoder::next(std::string_view& text, Controls controls) {
  while (ready_.empty()) {
    if (held_bytes() < kLookaheadBytes) held_->take(text, controls);
    if (held_bytes() < kLookaheadBytes) return std::nullopt;
    encode_front();
  }
  return pop_ready();
}

std::optional<Token> Encoder::flush() {
  while (ready_.empty()) {
    if (held_bytes() == 0) return std::nullopt;
    encode_front();
  }
  return pop_ready();
}

Token Encoder::pop_ready() {
  const Token token = ready_.front();
  ready_ = ready_.subspan(1);
  return token;
}

// The held text starts with a word, a whole token or a byte that is not UTF-8.
void Encoder::encode_front() {
  if (held_->tokens_given > 0) {
    encode_word(held_->word_bytes);
    ready_ = ready_.subspan(std::exchange(held_->tokens_given, 0));
    return;
  }
  extend_plain_text();
  const std::string_view plain(held_->bytes.data() + held_->begin, held_->plain_end - held_->begin);
  if (!plain.empty()) {
    encode_word(within_limit(plain.substr(0, splitter_.first_word_size(plain))));
  } else if (const Token whole = whole_token_at(held_->begin); whole != kNoToken) {
    whole_token_[0] = whole;
    ready_ = whole_token_;
    held_->begin += tokenizer_->tokens().text(whole).size();
  } else {
    encode_word(1);
  }
  held_->plain_end = std::max(held_->plain_end, held_->begin);
}

void Encoder::encode_word(size_t size) {
  ready_ = merger_.encode(held_->from(held_->begin).substr(0, size), *tokenizer_);
  held_->begin += size;
  word_bytes_ = size;
  word_tokens_ = ready_.size();
}

void Encoder::extend_plain_text() {
  const size_t enough = std::min(held_->end, held_->begin + kPatternBytes);
  while (held_->plain_end < enough && whole_token_at(held_->plain_end) == kNoToken) {
    const Utf8Char character = read_utf8(held_->from(held_->plain_end));
    if (!character.whole()) return;
    held_->plain_end += character.size;
  }
}

Token Encoder::whole_token_at(size_t at) const {
  const TokenTable& tokens = tokenizer_->tokens();
  if (!tokens.may_start_whole_token(held_->bytes[at])) return kNoToken;
  const std::string_view text = held_->from(at).substr(0, limits::kTokenBytes);
  const std::span<const Controls> controls = std::span(held_->controls).subspan(at, text.size());
  const auto parsed = std::ranges::find(controls, Controls::as_text) - controls.begin();
  return tokens.whole_token_at(text, static_cast<size_t>(parsed));
}

}  // namespace shears
