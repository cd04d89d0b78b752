// Text for HTML and SVG.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shears {

// What printf would print.
[[gnu::format(printf, 1, 2)]] std::string formatted(const char* format, ...);

// Any bytes, made safe between tags and in a quoted attribute. Bytes that are not UTF-8 become
// U+FFFD. Characters that would be invisible or reorder the page are spelled out, as <U+001B>.
std::string escaped(std::string_view text);

// The same for each piece of one text. A character that is split goes with its first byte.
std::vector<std::string> escaped_pieces(std::span<const std::string_view> pieces);

}  // namespace shears
