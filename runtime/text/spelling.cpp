#include "runtime/text/spelling.h"

#include <array>
#include <charconv>

#include "runtime/text/utf8.h"

namespace shears {
namespace {

// A byte that is visible in Latin-1 spells itself. The others take U+0100 and on, in order.
constexpr char32_t kFirstStandIn = 0x100;
constexpr auto kInvisibleBytes = [] {
  std::array<char, 68> bytes{};
  size_t count = 0;
  for (int byte = 0; byte < 256; ++byte) {
    const bool invisible = byte <= ' ' || (byte >= 0x7f && byte <= 0xa0) || byte == 0xad;
    if (invisible) bytes[count++] = static_cast<char>(byte);
  }
  return bytes;
}();

size_t decode_byte_alphabet(std::string_view spelling, char* out) {
  size_t size = 0;
  while (!spelling.empty()) {
    const Utf8Char letter = read_utf8(spelling);
    if (!letter.whole() || letter.code >= kFirstStandIn + kInvisibleBytes.size()) {
      size += spelling.copy(out + size, letter.size);
    } else if (letter.code >= kFirstStandIn) {
      out[size++] = kInvisibleBytes[letter.code - kFirstStandIn];
    } else {
      out[size++] = static_cast<char>(letter.code);
    }
    spelling.remove_prefix(letter.size);
  }
  return size;
}

size_t decode_space_marks(std::string_view text, char* out) {
  size_t size = 0;
  while (!text.empty()) {
    const bool is_mark = text.starts_with(kSpaceMark);
    out[size++] = is_mark ? ' ' : text.front();
    text.remove_prefix(is_mark ? kSpaceMark.size() : 1);
  }
  return size;
}

}  // namespace

size_t decode_spelling(Spelling spelling, std::string_view text, char* out) {
  return spelling == Spelling::byte_alphabet ? decode_byte_alphabet(text, out)
                                             : decode_space_marks(text, out);
}

std::optional<char> decode_byte_name(std::string_view text) {
  if (text.size() != 6 || !text.starts_with("<0x") || text.back() != '>') return {};
  uint8_t byte = 0;
  if (std::from_chars(&text[3], &text[5], byte, 16).ptr != &text[5]) return {};
  return static_cast<char>(byte);
}

}  // namespace shears
