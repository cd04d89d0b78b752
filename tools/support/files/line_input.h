// Reads a file or a pipe a line at a time, as clean UTF-8, and never waits for more than it needs.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/base/limits.h"
#include "tools/support/files/text_input.h"

namespace shears {

struct Line {
  bool is_blank() const { return text.find_first_not_of(" \t\n") == std::string_view::npos; }

  std::string_view text;     // Without its LF, CRLF or CR.
  std::string_view problem;  // Why it cannot be read. The text is then empty.
};

// Each line may have its own encoding, as those of a log do. It throws as TextInput does, but not
// for what is wrong with one line.
class LineInput {
 public:
  // The path "-" is standard input.
  explicit LineInput(const std::string& path);

  // It is valid until the next call. There is none at the end, or if no more bytes came for that
  // long. A negative wait has no end.
  std::optional<Line> next(int milliseconds);
  bool has_more_at_once() { return input_.ready(1, 0) && !input_.peek(1).empty(); }
  bool ended() const { return ended_; }

 private:
  // Returns whether the line is complete.
  bool take_character();

  ByteInput input_;
  TextDecoder decoder_;
  bool started_ = false;
  bool ended_ = false;
  bool given_ = false;
  bool after_carriage_return_ = false;
  std::string text_;
  std::string problem_;
};

}  // namespace shears
