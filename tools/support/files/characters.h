// Trims, folds and counts the characters of a string.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "runtime/base/utf8.h"

namespace shears {

inline constexpr std::string_view kAsciiSpaces = " \t\n\v\f\r";

// Without the white space at its start, at its end, or at both.
inline std::string_view trimmed_start(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of(kAsciiSpaces)));
}
inline std::string_view trimmed_end(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kAsciiSpaces) + 1);
}
inline std::string_view trimmed(std::string_view text) { return trimmed_end(trimmed_start(text)); }

// The size of the longest end of `text` that is a start of `marker`, or all of that.
inline size_t overlap_of(std::string_view text, std::string_view marker) {
  size_t size = std::min(text.size(), marker.size());
  while (!text.ends_with(marker.substr(0, size))) --size;
  return size;
}

// Only ASCII letters change, whatever the locale.
inline std::string lower_case(std::string_view text) {
  std::string lower;
  for (const char c : text) lower += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

// Visits the text in pieces, with U+FFFD for the bytes that make no character.
template <class Visit>
void for_each_valid_piece(std::string_view text, Visit visit) {
  while (true) {
    const size_t size = valid_utf8_size(text);
    visit(text.substr(0, size));
    if (size == text.size()) return;
    visit("\ufffd");
    text.remove_prefix(size + read_utf8(text.substr(size)).size);
  }
}

inline std::string valid_utf8(std::string_view text) {
  std::string valid;
  for_each_valid_piece(text, [&](std::string_view piece) { valid += piece; });
  return valid;
}

// The code points of UTF-8.
inline size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_utf8_continuation);
}

}  // namespace shears
