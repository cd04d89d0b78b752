#include "tools/lab/analyze/markup.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <utility>

#include "runtime/base/utf8.h"

namespace shears {
namespace {

// From the first to the last of each.
constexpr std::pair<char32_t, char32_t> kSpelledOut[] = {
    {0x0000, 0x0008}, {0x000B, 0x001F}, {0x007F, 0x009F},  // Controls, but for tab and line feed.
    {0x202A, 0x202E}, {0x2066, 0x2069},                    // Changes of writing direction.
    {0xFFFE, 0xFFFF},                                      // XML forbids these.
};

// Takes one character from the start of `text`.
std::string escape_next(std::string_view& text) {
  const Utf8Char next = read_utf8(text);
  const std::string_view bytes = text.substr(0, next.size);
  text.remove_prefix(next.size);

  if (!next.whole()) return "\uFFFD";
  if (bytes == "&") return "&amp;";
  if (bytes == "<") return "&lt;";
  if (bytes == ">") return "&gt;";
  if (bytes == "\"") return "&quot;";
  const bool hidden = std::ranges::any_of(kSpelledOut, [&](const auto& range) {
    return next.code >= range.first && next.code <= range.second;
  });
  return hidden ? formatted("&lt;U+%04X&gt;", unsigned{next.code}) : std::string(bytes);
}

}  // namespace

std::string formatted(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::string text(std::vsnprintf(nullptr, 0, format, arguments), '\0');
  va_end(arguments);
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size() + 1, format, arguments);
  va_end(arguments);
  return text;
}

std::string escaped(std::string_view text) { return escaped_pieces({&text, 1}).front(); }

std::vector<std::string> escaped_pieces(std::span<const std::string_view> pieces) {
  std::string whole;
  for (const std::string_view piece : pieces) whole += piece;

  std::vector<std::string> results;
  std::string_view rest = whole;
  size_t bytes_after = whole.size();
  for (const std::string_view piece : pieces) {
    bytes_after -= piece.size();
    std::string& result = results.emplace_back();
    while (rest.size() > bytes_after) result += escape_next(rest);
  }
  return results;
}

}  // namespace shears
