// The ways in which files spell the bytes of tokens and merges.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace shears {

enum class Spelling : uint8_t {
  byte_alphabet,   // GPT-2's, which has a visible character for each byte.
  sentence_piece,  // The text itself, with a mark for each space.
};

inline constexpr std::string_view kSpaceMark = "\xe2\x96\x81";  // U+2581

// Writes the bytes that `text` stands for, which are no more than its own, and returns their
// number. What is not in the alphabet stands for itself.
size_t decode_spelling(Spelling spelling, std::string_view text, char* out);

// The byte that a SentencePiece token such as <0x0A> stands for.
std::optional<char> decode_byte_name(std::string_view text);

}  // namespace shears
