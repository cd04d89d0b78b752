// Reads and writes one UTF-8 character. utf8proc's reader cannot tell a character that is cut off
// from one that is invalid, which a text that comes in pieces needs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace shears {

// Reads and writes one UTF-8 character. utf8proc's reader cannot tell a character that is cut off
// from one that is invalid, which a text that comes in pieces needs. A library for it would bring
// Unicode's tables, a third of a megabyte, into every static program.

inline constexpr size_t kUtf8Bytes = 4;  // The most that a character takes.

struct Utf8Char {
  enum class Form : uint8_t {
    whole,
    cut,      // The text ends inside what could still become a character.
    invalid,  // `size` covers the bytes that one U+FFFD stands for.
  };

  Form form;
  size_t size;    // At least 1.
  char32_t code;  // Only if whole.

  bool whole() const { return form == Form::whole; }
};

// The first character of `text`, which is not empty.
Utf8Char read_utf8(std::string_view text);

// Writes up to kUtf8Bytes and returns their number. `code` is at most U+10FFFF.
size_t write_utf8(char32_t code, char* out);

// The size of the longest start of `text` that is valid UTF-8.
size_t valid_utf8_size(std::string_view text);

// What Jinja's trim removes.
bool is_white_space(char32_t code);

inline bool is_utf8_continuation(char byte) { return (static_cast<uint8_t>(byte) & 0xc0) == 0x80; }

}  // namespace shears
