// Standard output, for text of any length. Nothing allocates, which is why it escapes the strings
// of JSON itself: a reply has no end, and a JSON library would allocate for each of its pieces.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace shears {

// A failure to write, other than to a reader that has left, throws Failure.
class Output {
 public:
  Output();

  void put(std::string_view bytes);
  // The result has at most 511 bytes.
  [[gnu::format(printf, 2, 3)]] void print(const char* format, ...);
  // Each takes whole UTF-8 characters. On a terminal, those that could drive it are escaped.
  void put_text(std::string_view text) { put_characters(text, false); }
  void put_in_json_string(std::string_view text) { put_characters(text, true); }
  void flush();

  // Whether the reader has left, as head does.
  bool closed() const { return closed_; }

 private:
  void put_characters(std::string_view text, bool json);

  bool on_terminal_;
  bool closed_ = false;
  std::array<char, 512> buffer_{};
  size_t used_ = 0;
};

}  // namespace shears
