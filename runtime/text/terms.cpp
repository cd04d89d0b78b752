#include "runtime/text/terms.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "runtime/base/utf8.h"

namespace shears {
namespace {

// Words that start with this many equal letters are mostly forms of one word, in any language that
// inflects by endings. Numbers and codes are compared further.
constexpr size_t kStemLetters = 6;
constexpr size_t kWordLetters = 24;

enum class Letter : uint8_t { none, of_word, digit, alone };

// Thai, Lao, Myanmar, Khmer, and the scripts of China, Japan and Korea.
bool stands_alone(char32_t code) {
  return (code >= 0xe00 && code < 0x10a0) || (code >= 0x1780 && code < 0x1800) ||
         (code >= 0x2e80 && code < 0xd7b0) || (code >= 0x20000 && code < 0x40000);
}

// Takes one character, and gives it in lower case.
Letter pop_letter(std::string_view& text, char32_t& code) {
  code = static_cast<uint8_t>(text.front());
  if (code < 0x80) {
    text.remove_prefix(1);
    if (code - '0' < 10) return Letter::digit;
    code |= 0x20;
    return code - 'a' < 26 ? Letter::of_word : Letter::none;
  }
  const Utf8Char character = read_utf8(text);
  text.remove_prefix(character.size);
  if (!character.whole()) return Letter::none;
  const auto given = static_cast<utf8proc_int32_t>(character.code);
  const utf8proc_category_t category = utf8proc_category(given);
  if (category < UTF8PROC_CATEGORY_LU || category > UTF8PROC_CATEGORY_NO) return Letter::none;
  code = static_cast<char32_t>(utf8proc_tolower(given));
  return stands_alone(code) ? Letter::alone : Letter::of_word;
}

// The commonest endings of English, for the short words that a cut leaves them on.
std::u32string_view stem_of(std::span<char32_t> letters) {
  std::u32string_view word(letters.data(), letters.size());
  const auto drop = [&](std::u32string_view ending) {
    const bool has_it =
        word.size() >= ending.size() + 3 && word.back() == ending.back() && word.ends_with(ending);
    if (has_it) word.remove_suffix(ending.size());
    return has_it;
  };
  if (!word.ends_with(U"ss")) drop(U"s");
  if (drop(U"ing") || drop(U"ed")) {
    if (word.size() > 3 && word.back() == word[word.size() - 2] && word.back() != 'l' &&
        word.back() != 's') {
      word.remove_suffix(1);
    }
  } else if (word.size() > 4) {
    drop(U"e");
  }
  if (word.back() == 'y') letters[word.size() - 1] = 'i';
  return word.substr(0, kStemLetters);
}

Term hash_of(std::u32string_view word) {
  uint32_t hash = 2166136261;
  for (const char32_t code : word) hash = (hash ^ code) * 16777619;
  return std::max<Term>(hash, 1);
}

}  // namespace

std::optional<Term> pop_term(std::string_view& text) {
  std::array<char32_t, kWordLetters> word;
  size_t size = 0;
  bool has_digit = false;
  while (!text.empty()) {
    const std::string_view before = text;
    char32_t code = 0;
    const Letter letter = pop_letter(text, code);
    if (letter == Letter::alone && size == 0) return hash_of({&code, 1});
    if (letter == Letter::alone) text = before;
    if (letter == Letter::alone || (letter == Letter::none && size > 0)) break;
    if (letter != Letter::none && size < word.size()) word[size++] = code;
    has_digit |= letter == Letter::digit;
  }
  if (size == 0) return std::nullopt;
  return hash_of(has_digit ? std::u32string_view(word.data(), size)
                           : stem_of(std::span(word).first(size)));
}

std::string_view function_words() {
  return "a an the this that these those some any each every all both other such no not nor only "
         "i me my myself we us our you your he him his she her it its they them their there here "
         "who whom whose what which when where why how many much more most very so too also just "
         "am is are was were be been being do does did done have has had get got s t d m re ve ll "
         "can could may might must shall should will would and or but if than then as because "
         "of to in on at by for from with without about into onto over up out off until while "
         "again please tell remind remember answer question text above";
}

}  // namespace shears
