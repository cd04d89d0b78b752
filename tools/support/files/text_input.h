// Reads a prompt from a file or a pipe as clean UTF-8, a piece at a time, in fixed buffers.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "tools/support/files/byte_input.h"
#include "tools/support/files/text_decoder.h"

namespace shears {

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
