// Reads a prompt from a file or a pipe as clean UTF-8, a piece at a time, in fixed buffers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/base/utf8.h"
#include "tools/support/program/failure.h"

namespace shears {

// The bytes of a file or of standard input, through one fixed buffer that allows looking ahead.
class ByteInput {
 public:
  // The path "-" is standard input. Throws Failure if it cannot be opened.
  explicit ByteInput(const std::string& path);
  ByteInput(const ByteInput&) = delete;
  ByteInput& operator=(const ByteInput&) = delete;
  ~ByteInput();

  // The next bytes: at least `min`, a small number, unless the input ends first.
  std::string_view peek(size_t min) {
    if (end_ - begin_ < min) fill(min);
    return {buffer_.data() + begin_, end_ - begin_};
  }
  // Whether peek(min) would return at once, after waiting up to that long. A negative wait has no
  // end.
  bool ready(size_t min, int milliseconds);
  // These wait for no more bytes than they need. The first gives at least a character of UTF-8.
  std::string_view peek_character();
  bool starts_with(std::string_view bytes, int milliseconds = -1);
  // Passes over bytes that peek() gave. They stay valid until the next peek().
  void advance(size_t bytes) {
    begin_ += bytes;
    offset_ += bytes;
  }

  const std::string& name() const { return name_; }
  uint64_t offset() const { return offset_; }
  // 0 for a pipe or a terminal.
  uint64_t total_bytes() const { return total_bytes_; }

 private:
  void fill(size_t min);
  void read_once();
  bool poll_for(int milliseconds) const;

  std::string name_;
  int descriptor_;
  uint64_t total_bytes_ = 0;
  uint64_t offset_ = 0;
  bool ended_ = false;
  std::array<char, 4096> buffer_{};
  size_t begin_ = 0;
  size_t end_ = 0;
};

struct Undecodable : Failure {
  using Failure::Failure;
};

// The one decoder of text files. No library can take its place in a static program: glibc's iconv
// loads Windows-1252 and UTF-16 from modules that a device lacks, and ICU has Windows-1252 only
// with 31 MB of data.
//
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

  bool is_utf16() const {
    return encoding_ == Encoding::utf16_le || encoding_ == Encoding::utf16_be;
  }
  void settle_encoding(std::string_view bytes);
  // Each gives the next character with its size as it is stored, and does not pass over it.
  Utf8Char peek_utf16();
  Utf8Char peek_utf8_or_windows_1252();
  [[noreturn]] void refuse(const char* problem) const;

  ByteInput& input_;
  Encoding encoding_ = Encoding::ascii;
  bool marked_ = false;
  bool warned_ = false;
};

struct TextInputOptions {
  // Keeps every byte. Otherwise the encoding becomes UTF-8, line ends become LF, and a byte order
  // mark and one final newline are dropped.
  bool binary = false;
  // Leaves out the characters that start in this many bytes of the file as it is stored.
  uint64_t skip_bytes = 0;
};

// It throws Failure for what cannot be read or is not text, and Interrupted on a signal. Nothing
// else allocates once it is open.
class TextInput {
 public:
  // The path "-" is standard input.
  explicit TextInput(const std::string& path, const TextInputOptions& options = {});

  // The next piece, valid until the next call. It is empty only at the end.
  std::string_view read();
  // All that is left. More than `max_bytes` is refused.
  std::string read_all(size_t max_bytes);

  // The path, or "standard input".
  const std::string& name() const { return input_.name(); }
  // Both count bytes of the file as it is stored. The total is 0 if it is not known.
  uint64_t bytes_read() const { return input_.offset(); }
  uint64_t total_bytes() const { return input_.total_bytes(); }

 private:
  std::string_view read_binary();
  std::string_view read_text();
  void append(char32_t character);

  TextInputOptions options_;
  ByteInput input_;
  TextDecoder decoder_;
  bool after_carriage_return_ = false;
  bool holds_newline_ = false;
  std::array<char, 4096> piece_{};
  size_t piece_size_ = 0;
};

// For text from the command line: throws Failure, naming `flag`, unless it is UTF-8.
void require_utf8(std::string_view text, std::string_view flag);

}  // namespace shears
