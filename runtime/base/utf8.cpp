#include "runtime/base/utf8.h"

#include <algorithm>
#include <bit>

namespace shears {

Utf8Char read_utf8(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  if (lead < 0x80) return {Utf8Char::Form::whole, 1, lead};
  if (lead < 0xc2 || lead > 0xf4) return {Utf8Char::Form::invalid, 1, 0};

  // The second byte's range rules out overlong forms, surrogates and codes beyond U+10FFFF.
  uint8_t min = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint8_t max = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  const auto size = static_cast<size_t>(std::countl_one(lead));
  char32_t code = lead & (0x7f >> size);
  for (size_t i = 1; i < size; ++i, min = 0x80, max = 0xbf) {
    if (i == text.size()) return {Utf8Char::Form::cut, i, 0};
    const auto byte = static_cast<uint8_t>(text[i]);
    if (byte < min || byte > max) return {Utf8Char::Form::invalid, i, 0};
    code = code << 6 | (byte & 0x3f);
  }
  return {Utf8Char::Form::whole, size, code};
}

size_t write_utf8(char32_t code, char* out) {
  const size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  for (size_t i = size - 1; i > 0; --i, code >>= 6)
    out[i] = static_cast<char>(0x80 | (code & 0x3f));
  out[0] = static_cast<char>(size == 1 ? code : code | 0xff00 >> size);
  return size;
}

bool is_white_space(char32_t code) {
  constexpr char32_t kOthers[] = {0x85, 0xa0, 0x1680, 0x2028, 0x2029, 0x202f, 0x205f, 0x3000};
  return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ') ||
         (code >= 0x2000 && code <= 0x200a) || std::ranges::count(kOthers, code) > 0;
}

size_t valid_utf8_size(std::string_view text) {
  size_t size = 0;
  while (size < text.size()) {
    const Utf8Char character = read_utf8(text.substr(size));
    if (!character.whole()) break;
    size += character.size;
  }
  return size;
}

}  // namespace shears
