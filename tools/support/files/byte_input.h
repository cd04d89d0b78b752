// The bytes of a file or of standard input, through one fixed buffer that allows looking ahead.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace shears {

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
  // Whether peek(least) would return at once, after waiting up to that long. A negative wait has no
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

}  // namespace shears
