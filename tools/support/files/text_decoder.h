// Works out the encoding of a text as it is read, and gives its characters.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "tools/support/files/byte_input.h"
#include "tools/support/program/failure.h"

namespace shears {

struct Undecodable : Failure {
  using Failure::Failure;
};

// What it cannot read with confidence gets a warning, or an Undecodable that gives the offset. It
// waits for no more bytes than it needs.
class TextDecoder {
 public:
  explicit TextDecoder(ByteInput& input) : input_(input) {}

  // Looks at the first bytes: takes a byte order mark, and refuses a file that is not text.
  void start();
  // None at the end.
  std::optional<char32_t> next();
  // Passes over the start of what next() refused.
  void skip();
  // Lets what follows have another encoding, unless there was a byte order mark.
  void forget_guess();

 private:
  // A text is `ascii` until its first other byte tells UTF-8 from Windows-1252.
  enum class Encoding : uint8_t { ascii, utf8, utf16_le, utf16_be, windows_1252 };

  struct Character {
    char32_t code = 0;
    size_t size = 0;  // 0 if the input ends inside it.
  };

  bool is_utf16() const {
    return encoding_ == Encoding::utf16_le || encoding_ == Encoding::utf16_be;
  }
  std::string_view peek_character();
  void settle_encoding(std::string_view bytes);
  Character decode(std::string_view bytes) const;
  Character decode_utf8(std::string_view bytes) const;
  Character decode_utf16(std::string_view bytes) const;
  Character decode_windows_1252(std::string_view bytes) const;
  [[noreturn]] void refuse(const char* problem) const;

  ByteInput& input_;
  Encoding encoding_ = Encoding::ascii;
  bool marked_ = false;
  bool warned_ = false;
};

}  // namespace shears
