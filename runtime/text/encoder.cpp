#include "runtime/text/encoder.h"

#include <utf8proc.h>

#include <algorithm>
#include <utility>

#include "runtime/base/limits.h"
#include "runtime/base/utf8.h"

namespace shears {
namespace {

// Normalizing changes no more than this much of a text's end. So a run of more combining marks than
// the 30 of Unicode's stream-safe text is put in order only in pieces.
constexpr size_t kNfcCharacters = 32;
constexpr size_t kNfcBytes = kNfcCharacters * kUtf8Bytes;

// A pattern sees this much from the start of a word: the longest word, and the characters after it
// that decide where it ends.
constexpr size_t kDecidingBytes = 4 * kUtf8Bytes;
constexpr size_t kPatternBytes = limits::kWordBytes + kDecidingBytes;
// A word is encoded only once this much is held, or the text has ended. So nothing that looks at
// the text ever meets the end of a piece.
constexpr size_t kLookaheadBytes = kPatternBytes + limits::kTokenBytes + kNfcBytes;
static_assert(kLookaheadBytes + kNfcBytes < HeldText::kCapacity);

// Takes the last character off `text`. Zero, with nothing taken, unless there is a whole one.
char32_t pop_character(std::string_view& text) {
  size_t size = 1;
  if (text.empty()) return 0;
  while (size < std::min(text.size(), kUtf8Bytes) &&
         is_utf8_continuation(text[text.size() - size])) {
    ++size;
  }
  const Utf8Char last = read_utf8(text.substr(text.size() - size));
  if (!last.whole() || last.size != size || last.code == 0) return 0;
  text.remove_suffix(size);
  return last.code;
}

// The first `size` bytes of `buffer` are in NFC but for their last character, which may be
// unfinished. This makes them all so, and returns their new size. `buffer` has kNfcBytes to spare.
size_t compose_end(std::span<char> buffer, size_t size) {
  constexpr char32_t kFirstMark = 0x300;  // No character below it changes what precedes it.
  // This Hangul vowel joins nothing, but utf8proc 2.8 drops it after a syllable.
  constexpr char32_t kJungseongOYae = 0x11a7;
  constexpr size_t kMaxParts = 4;  // Of one character.
  constexpr auto kNfc = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);

  // The last character, and those before it as far as one that is no combining mark.
  std::string_view before(buffer.data(), size);
  const char32_t last = pop_character(before);
  if (last < kFirstMark || last == kJungseongOYae) return size;
  for (size_t count = 1; count < kNfcCharacters; ++count) {
    const auto code = static_cast<utf8proc_int32_t>(pop_character(before));
    if (utf8proc_get_property(code)->combining_class == 0) break;
  }

  // These two of its functions work in the caller's memory.
  std::array<utf8proc_int32_t, kNfcCharacters * kMaxParts> codes;
  utf8proc_ssize_t count = utf8proc_decompose(
      reinterpret_cast<const utf8proc_uint8_t*>(&buffer[before.size()]),
      static_cast<utf8proc_ssize_t>(size - before.size()), codes.data(), std::ssize(codes), kNfc);
  if (count < 0 || count > std::ssize(codes)) return size;
  count = utf8proc_normalize_utf32(codes.data(), count, kNfc);
  size = before.size();
  for (const utf8proc_int32_t code : std::span(codes).first(count)) {
    size += write_utf8(code, &buffer[size]);
  }
  return size;
}

// Unicode's White_Space, which lacks the four separators that Jinja also trims.
bool is_strippable(char32_t code) { return is_white_space(code) && (code < 0x1c || code > 0x1f); }

bool is_capital(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LT;
}

// Cuts an overlong word at the start of a character.
size_t within_limit(std::string_view word, size_t max) {
  if (word.size() <= max) return word.size();
  while (is_utf8_continuation(word[max])) --max;
  return max;
}

// Where no token has the two bytes that meet, a text can be cut without changing its merges.
size_t first_unbroken_size(std::string_view text, const TokenTable& tokens) {
  for (size_t size = 1; size < text.size(); ++size) {
    if (is_utf8_continuation(text[size])) continue;
    const char left = text.substr(0, size).ends_with(kSpaceMark) ? ' ' : text[size - 1];
    const char right = text.substr(size).starts_with(kSpaceMark) ? ' ' : text[size];
    if (!tokens.may_join(left, right)) return size;
  }
  return text.size();
}

}  // namespace

Follows follows_token(Token token, const TokenTable& tokens) {
  if (!is_within(token, tokens.size()) || !is_matched_whole(tokens.kind(token)))
    return Follows::text;
  return tokens.strips(token, kStripsRight) ? Follows::stripping_token : Follows::whole_token;
}

void HeldText::take(std::string_view& text, Controls how, bool nfc) {
  constexpr size_t kRoom = kCapacity - kNfcBytes;
  if (begin + kLookaheadBytes > kRoom) move_to_front();
  while (!text.empty() && end < kRoom) {
    const size_t start = end;
    const size_t count = text.copy(&bytes[end], nfc ? 1 : kRoom - end);
    text.remove_prefix(count);
    end += count;
    if (nfc && is_utf8_continuation(bytes[start])) {
      end = plain_end + compose_end(std::span(bytes).subspan(plain_end), end - plain_end);
    }
    std::fill(&controls[start], controls.data() + std::max(start, end), how);
  }
}

void HeldText::move_to_front() {
  std::copy_n(bytes.data() + begin, size(), bytes.data());
  std::copy_n(controls.data() + begin, size(), controls.data());
  plain_end -= begin;
  end -= begin;
  begin = 0;
}

void HeldText::save(StateWriter& out) const {
  out.put_list<char>(from(begin));
  out.put_list<Controls>(std::span(controls).subspan(begin, size()));
  out.put<Follows>(follows);
  out.put<uint32_t>(static_cast<uint32_t>(tokens_given > 0 ? word_bytes : 0));
  out.put<uint32_t>(static_cast<uint32_t>(tokens_given));
}

void HeldText::load(StateReader& in) {
  constexpr const char* kWhat = "waiting text";
  const size_t count = in.load_list<char>(bytes, kWhat, [](char) { return true; });
  const auto known = [](Controls how) { return how <= Controls::recalled; };
  in.require(in.load_list<Controls>(controls, kWhat, known) == count, kWhat);
  const Follows after = in.get_enum(Follows::stripping_token, kWhat);
  const size_t word = in.get_count(std::min(count, limits::kWordBytes), kWhat);
  const size_t given = in.get_count(word, kWhat);
  if (!in.applies()) return;
  begin = plain_end = 0;
  end = count;
  follows = after;
  word_bytes = word;
  tokens_given = given;
}

Encoder::Encoder(Arena& arena)
    : merger_(arena), held_(arena.take<HeldText>(1).data()), whole_token_(arena.take<Token>(1)) {}

Status Encoder::build(const Tokenizer& tokenizer) {
  tokenizer_ = tokenizer;
  reset();
  const char* pattern = tokenizer.pre_tokenizer().pattern;
  return pattern == nullptr ? Status() : splitter_.build(pattern);
}

void Encoder::reset() {
  held_->clear();
  ready_ = {};
}

HeldText& Encoder::switch_to(HeldText& text) {
  if (!ready_.empty()) {
    held_->begin -= word_bytes_;
    held_->word_bytes = word_bytes_;
    held_->follows = word_follows_;
    held_->tokens_given = word_tokens_ - std::exchange(ready_, {}).size();
  }
  return *std::exchange(held_, &text);
}

std::optional<Token> Encoder::next(std::string_view& text, Controls controls) {
  while (ready_.empty()) {
    if (held_bytes() < kLookaheadBytes)
      held_->take(text, controls, tokenizer_->pre_tokenizer().nfc);
    if (held_bytes() < kLookaheadBytes) return std::nullopt;
    encode_front();
  }
  return pop_ready();
}

std::optional<Token> Encoder::flush() {
  while (ready_.empty()) {
    if (held_bytes() == 0) {
      held_->follows = Follows::nothing;
      return std::nullopt;
    }
    encode_front();
  }
  return pop_ready();
}

// Later text may complete a whole token, join the last character, or lengthen white space, which a
// pattern looks through to its end. One that goes by case looks through capitals too.
size_t Encoder::unsettled_bytes() const {
  const TokenTable& tokens = tokenizer_->tokens();
  const std::string_view text = held_->from(held_->begin);
  const size_t joinable = tokenizer_->pre_tokenizer().nfc ? kNfcBytes : 0;
  const size_t longest = tokens.longest_whole_token();
  size_t solid_end = 0;
  for (size_t at = 0; at + joinable < text.size();) {
    if (text.size() - at < longest && tokens.may_start_whole_token(text[at])) break;
    const Utf8Char character = read_utf8(text.substr(at));
    at += character.size;
    if (!character.whole() || is_white_space(character.code)) continue;
    if (!tokenizer_->pre_tokenizer().by_case || !is_capital(character.code)) solid_end = at;
  }
  return text.size() - solid_end + kDecidingBytes;
}

std::optional<Token> Encoder::next_settled(size_t unsettled) {
  while (ready_.empty()) {
    if (held_bytes() <= unsettled || front_size() > held_bytes() - unsettled) return std::nullopt;
    encode_front();
  }
  return pop_ready();
}

size_t Encoder::front_size() {
  if (held_->tokens_given > 0) return held_->word_bytes;
  extend_plain_text();
  if (const size_t stripped = stripped_size(); stripped > 0) return stripped;
  if (held_->plain_end > held_->begin) return first_word_size(unstripped_text());
  const Token whole = whole_token_at(held_->begin);
  return whole == kNoToken ? 1 : tokenizer_->tokens().text(whole).size();
}

Token Encoder::pop_ready() {
  const Token token = ready_.front();
  ready_ = ready_.subspan(1);
  return token;
}

// A word may reach from one part into the next.
void Encoder::encode_front() {
  const size_t begin = held_->begin;
  encode_front_tokens();
  const auto word = std::span(held_->controls).subspan(begin, held_->begin - begin);
  const auto [min, max] = std::ranges::minmax(word);
  part_ = max == Controls::recalled ? TextPart::recalled
          : min <= Controls::parse  ? TextPart::message
          : max == Controls::markup ? TextPart::markup
                                    : TextPart::unsearched;
}

// The held text starts with stripped white space, a word, a whole token or a byte that is not
// UTF-8.
void Encoder::encode_front_tokens() {
  if (held_->tokens_given > 0) {
    encode_word(std::min(held_->word_bytes, max_word_bytes()));
    ready_ = ready_.subspan(std::min(std::exchange(held_->tokens_given, 0), ready_.size()));
    held_->plain_end = std::max(held_->plain_end, held_->begin);
    return;
  }
  extend_plain_text();
  if (const size_t stripped = stripped_size(); stripped > 0) {
    held_->begin += stripped;
  } else if (held_->plain_end > held_->begin) {
    encode_word(first_word_size(unstripped_text()));
  } else if (const Token whole = whole_token_at(held_->begin); whole != kNoToken) {
    whole_token_[0] = whole;
    ready_ = whole_token_;
    held_->begin += tokenizer_->tokens().text(whole).size();
    held_->follows = follows_token(whole, tokenizer_->tokens());
  } else {
    encode_word(1);
  }
  held_->plain_end = std::max(held_->plain_end, held_->begin);
}

// The plain text, without the white space that a token after it takes.
std::string_view Encoder::unstripped_text() const {
  const TokenTable& tokens = tokenizer_->tokens();
  const std::string_view plain = held_->plain();
  if (!tokens.any_strips() || held_->plain_end == held_->end) return plain;
  const Token next = whole_token_at(held_->plain_end);
  if (next == kNoToken || !tokens.strips(next, kStripsLeft)) return plain;
  std::string_view kept = plain;
  for (std::string_view rest = plain; is_strippable(pop_character(rest)); kept = rest) {
    if (plain.size() - rest.size() > limits::kStrippedBytes) break;
  }
  return kept;
}

// The white space at the front that the token before it or the one after it takes.
size_t Encoder::stripped_size() const {
  if (!tokenizer_->tokens().any_strips()) return 0;
  const std::string_view plain = held_->plain();
  if (unstripped_text().empty()) return plain.size();
  size_t size = 0;
  while (held_->follows == Follows::stripping_token && size < plain.size()) {
    const Utf8Char character = read_utf8(plain.substr(size));
    if (!is_strippable(character.code)) break;
    size += character.size;
  }
  return size;
}

size_t Encoder::first_word_size(std::string_view plain) {
  const size_t size = tokenizer_->spelling() == Spelling::sentence_piece
                          ? first_unbroken_size(plain, tokenizer_->tokens())
                          : splitter_.first_word_size(plain);
  return within_limit(plain.substr(0, size), max_word_bytes());
}

size_t Encoder::max_word_bytes() const { return limits::kWordBytes - (gets_a_space() ? 1 : 0); }

bool Encoder::gets_a_space() const {
  if (!tokenizer_->adds_space() || held_->follows == Follows::text) return false;
  return held_->follows == Follows::nothing || held_->bytes[held_->begin] != ' ';
}

void Encoder::encode_word(size_t size) {
  ready_ = merger_.encode(held_->from(held_->begin).substr(0, size), gets_a_space(), *tokenizer_);
  word_follows_ = std::exchange(held_->follows, Follows::text);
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
  const auto is_parsed = [](Controls how) {
    return how == Controls::parse || how == Controls::markup;
  };
  const auto parsed = std::ranges::find_if_not(controls, is_parsed) - controls.begin();
  return tokens.whole_token_at(text, static_cast<size_t>(parsed));
}

}  // namespace shears
