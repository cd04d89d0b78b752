#include "tools/support/files/text_input.h"

#include <algorithm>
#include <utility>

#include "runtime/text/utf8.h"
#include "tools/support/program/failure.h"

namespace shears {

TextInput::TextInput(const std::string& path, const TextInputOptions& options)
    : options_(options), input_(path), decoder_(input_) {
  if (!options.binary) decoder_.start();
}

std::string_view TextInput::read() { return options_.binary ? read_binary() : read_text(); }

std::string_view TextInput::read_binary() {
  while (true) {
    const uint64_t to_skip = options_.skip_bytes - std::min(options_.skip_bytes, input_.offset());
    const std::string_view bytes = input_.peek(1);
    input_.advance(bytes.size());
    if (bytes.empty()) return bytes;
    if (bytes.size() > to_skip) return bytes.substr(static_cast<size_t>(to_skip));
  }
}

// Skipped text is decoded too, since it may settle the encoding.
std::string_view TextInput::read_text() {
  piece_size_ = 0;
  while (piece_size_ + 1 + kUtf8Bytes <= piece_.size()) {
    const bool skipped = input_.offset() < options_.skip_bytes;
    const std::optional<char32_t> character = decoder_.next();
    if (!character) break;
    const bool ends_crlf = after_carriage_return_ && *character == '\n';
    after_carriage_return_ = *character == '\r';
    if (!skipped && !ends_crlf) append(after_carriage_return_ ? U'\n' : *character);
  }
  return {piece_.data(), piece_size_};
}

// A newline is written only once something follows it.
void TextInput::append(char32_t character) {
  if (std::exchange(holds_newline_, character == '\n')) piece_[piece_size_++] = '\n';
  if (!holds_newline_) piece_size_ += write_utf8(character, &piece_[piece_size_]);
}

void require_utf8(std::string_view text, std::string_view flag) {
  const size_t offset = valid_utf8_size(text);
  if (offset == text.size()) return;
  throw Failure(std::string(flag) + ": the byte at offset " + std::to_string(offset) +
                " is not UTF-8; it may be Windows-1252 or Latin-1. Set the terminal to UTF-8, or "
                "give the text as a file");
}

}  // namespace shears
