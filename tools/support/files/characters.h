// Trims, folds and counts the characters of a string.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "runtime/base/utf8.h"

namespace shears {

inline constexpr std::string_view kAsciiSpaces = " \t\n\v\f\r";

// Without the white space at its ends.
inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kAsciiSpaces)));
  return text.substr(0, text.find_last_not_of(kAsciiSpaces) + 1);
}

// Only ASCII letters change, whatever the locale.
inline std::string lower_case(std::string_view text) {
  std::string lower;
  for (const char c : text) lower += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

// With U+FFFD for the bytes that make no character.
inline std::string valid_utf8(std::string_view text) {
  std::string valid;
  while (true) {
    const size_t size = valid_utf8_size(text);
    valid += text.substr(0, size);
    if (size == text.size()) return valid;
    valid += "\ufffd";
    text.remove_prefix(size + read_utf8(text.substr(size)).size);
  }
}

// The code points of UTF-8.
inline size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_utf8_continuation);
}

}  // namespace shears
