#include "tools/support/template/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/base/status.h"
#include "runtime/base/utf8.h"
#include "tools/support/program/limits.h"
#include "tools/support/template/value.h"

namespace shears::jinja {
namespace {

char32_t code_of(std::string_view character) {
  const Utf8Char read = read_utf8(character);
  return read.whole() ? read.code : U'\ufffd';
}

void add_part(std::vector<std::string_view>& parts, std::string_view part) {
  check_size(uint64_t{parts.size()} * limits::kTemplateStepBytes);
  parts.push_back(part);
}

// Those that Python turns into several letters, or by the letters around them.
bool has_special_case(char32_t code, bool lowers) {
  if (lowers) return code == U'İ' || code == U'Σ';
  constexpr std::u32string_view kSingle = U"ßŉǰΐΰև";
  return kSingle.find(code) != kSingle.npos || (code >= 0x1e96 && code <= 0x1e9a) ||
         (code >= 0x1f50 && code <= 0x1fff) || (code >= 0xfb00 && code <= 0xfb17);
}

}  // namespace

std::string_view pop_character(std::string_view& text) {
  const std::string_view character = text.substr(0, read_utf8(text).size);
  text.remove_prefix(character.size());
  return character;
}

size_t find_text(std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  if (text.empty()) return text.npos;
  const void* found = memmem(text.data(), text.size(), part.data(), part.size());
  return found == nullptr ? text.npos : static_cast<const char*>(found) - text.data();
}

std::string_view strip(std::string_view text, Ends ends,
                       std::optional<std::string_view> characters) {
  std::u32string set;
  for (auto rest = characters.value_or(""); !rest.empty();) set += code_of(pop_character(rest));
  std::ranges::sort(set);
  const auto is_stripped = [&](std::string_view character) {
    const char32_t code = code_of(character);
    return characters ? std::ranges::binary_search(set, code) : is_white_space(code);
  };
  while (ends != Ends::end && !text.empty() && is_stripped(text)) pop_character(text);
  while (ends != Ends::start && !text.empty()) {
    size_t last = text.size() - 1;
    while (last > 0 && is_utf8_continuation(text[last])) --last;
    if (!is_stripped(text.substr(last))) break;
    text = text.substr(0, last);
  }
  return text;
}

std::vector<std::string_view> split(std::string_view text,
                                    std::optional<std::string_view> separator, int64_t max) {
  if (separator == "") refuse("the separator is empty");
  std::vector<std::string_view> parts;
  for (; max != 0; max -= max > 0 ? 1 : 0) {
    size_t end = 0;
    if (separator) {
      end = find_text(text, *separator);
    } else {
      text = strip(text, Ends::start);
      for (auto rest = text; !rest.empty() && !is_white_space(code_of(rest));) {
        end += pop_character(rest).size();
      }
    }
    if (end >= text.size()) break;
    add_part(parts, text.substr(0, end));
    text.remove_prefix(end + separator.value_or("").size());
  }
  if (!separator) text = strip(text, Ends::start);
  if (separator || !text.empty()) parts.push_back(text);
  return parts;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  constexpr std::u32string_view kLineEnds = U"\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029";
  std::vector<std::string_view> lines;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t size = text.size() - rest.size();
    const std::string_view character = pop_character(rest);
    if (kLineEnds.find(code_of(character)) == kLineEnds.npos) continue;
    if (character == "\r" && rest.starts_with('\n')) rest.remove_prefix(1);
    add_part(lines, text.substr(0, size));
    text = rest;
  }
  if (!text.empty()) lines.push_back(text);
  return lines;
}

Value replace(const Value& subject, std::string_view old, const Value& with, int64_t max) {
  std::string_view text = subject.text();
  StringBuilder replaced;
  for (; max != 0; max -= max > 0 ? 1 : 0) {
    const size_t at = find_text(text, old);
    if (at == text.npos) break;
    replaced.append(subject, text.substr(0, at)).append(with, with.as_string());
    text.remove_prefix(at + old.size());
    if (old.empty() && text.empty()) break;
    if (old.empty()) replaced.append(subject, pop_character(text));
  }
  return replaced.append(subject, text).finish();
}

std::string in_case(std::string_view text, LetterCase letter_case) {
  std::string changed;
  while (!text.empty()) {
    const std::string_view character = pop_character(text);
    const char32_t code = code_of(character);
    const bool is_title = letter_case == LetterCase::capitalized && changed.empty();
    const bool lowers = letter_case != LetterCase::upper && !is_title;
    if (has_special_case(code, lowers)) {
      refuse(std::string("changing the case of '") + Printable(character).c_str() +
             "' is not supported");
    }
    const auto change = lowers ? utf8proc_tolower : is_title ? utf8proc_totitle : utf8proc_toupper;
    std::array<char, kUtf8Bytes> bytes{};
    changed.append(bytes.data(), write_utf8(change(static_cast<int32_t>(code)), bytes.data()));
  }
  return changed;
}

Value escape_html(const Value& string) {
  constexpr std::string_view kSpecial = "&<>'\"";
  constexpr const char* kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  StringBuilder escaped;
  for (std::string_view rest = string.text();; rest.remove_prefix(1)) {
    const std::string_view plain = rest.substr(0, rest.find_first_of(kSpecial));
    escaped.append(string, plain);
    rest.remove_prefix(plain.size());
    if (rest.empty()) return escaped.finish(Value::Type::markup);
    escaped.append(kEntities[kSpecial.find(rest[0])], string.substring(rest.substr(0, 1)).origin());
  }
}

}  // namespace shears::jinja
