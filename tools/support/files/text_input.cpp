#include "tools/support/files/text_input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstring>
#include <utility>

#include "tools/support/program/console.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

// A descriptor of our own, which can be closed either way.
int open_for_reading(const std::string& path) {
  return path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
}

[[noreturn]] void throw_errno(const std::string& name) {
  const char* reason = errno == EISDIR ? "this is a folder, not a file" : std::strerror(errno);
  throw_if_interrupted();
  throw Failure(name + ": " + reason);
}

using namespace std::string_view_literals;

struct Signature {
  std::string_view bytes;
  const char* message;
};

constexpr std::array kNotText = {
    Signature{"%PDF-", "this is a PDF file; get its text with: pdftotext FILE -"},
    Signature{"PK\x03\x04",
              "this is a zip archive, or a document such as .docx or .epub; get its text with "
              "unzip -p FILE, or with pandoc -t plain FILE"},
    Signature{"\xd0\xcf\x11\xe0", "this is an old Office document; save it as plain text"},
    Signature{"\x1f\x8b", "this is a gzip file; get its text with: zcat FILE"},
    Signature{"\xfd\x37zXZ\0"sv, "this is an xz file; get its text with: xzcat FILE"},
    Signature{"\x28\xb5\x2f\xfd", "this is a zstd file; get its text with: zstdcat FILE"},
    Signature{"\xff\xfe\0\0"sv, "this is UTF-32; convert it with: iconv -f UTF-32 -t UTF-8"},
    Signature{"\0\0\xfe\xff"sv, "this is UTF-32; convert it with: iconv -f UTF-32 -t UTF-8"},
};

// Bytes 80 to 9F, with 0 for those that mean nothing. The others are as in Unicode.
constexpr std::array<char16_t, 32> kWindows1252 = {
    u'€', 0,    u'‚', u'ƒ', u'„', u'…', u'†', u'‡', u'ˆ', u'‰', u'Š', u'‹', u'Œ', 0, u'Ž', 0,
    0,    u'‘', u'’', u'“', u'”', u'•', u'–', u'—', u'˜', u'™', u'š', u'›', u'œ', 0, u'ž', u'Ÿ'};

// Windows-1252 text can look like UTF-8 by chance, but not like the accented letters and the
// punctuation that these lead bytes start.
bool is_surely_utf8(std::string_view bytes) {
  return "\xc2\xc3\xe2"sv.find(bytes.front()) != std::string_view::npos && read_utf8(bytes).whole();
}

}  // namespace

ByteInput::ByteInput(const std::string& path)
    : name_(path == "-" ? "standard input" : path), descriptor_(open_for_reading(path)) {
  if (descriptor_ < 0) throw_errno(name_);
  struct stat info {};
  if (fstat(descriptor_, &info) == 0 && S_ISREG(info.st_mode)) total_bytes_ = info.st_size;
}

ByteInput::~ByteInput() { close(descriptor_); }

bool ByteInput::ready(size_t min, int milliseconds) {
  while (end_ - begin_ < min && !ended_) {
    if (!poll_for(milliseconds)) return false;
    read_once();
  }
  return true;
}

std::string_view ByteInput::peek_character() {
  for (size_t size = 1;; ++size) {
    const std::string_view bytes = peek(size);
    if (bytes.size() < size || read_utf8(bytes).form != Utf8Char::Form::cut) return bytes;
  }
}

bool ByteInput::starts_with(std::string_view bytes, int milliseconds) {
  for (size_t size = 1; size <= bytes.size(); ++size) {
    if (!ready(size, milliseconds) || !peek(size).starts_with(bytes.substr(0, size))) return false;
  }
  return true;
}

void ByteInput::fill(size_t min) {
  while (!ready(min, -1)) continue;
}

// A wait without a limit is made of short ones, since no signal comes when a Watcher is cancelled.
bool ByteInput::poll_for(int milliseconds) const {
  constexpr int kShortWait = 200;
  while (true) {
    throw_if_interrupted();
    pollfd request{.fd = descriptor_, .events = POLLIN, .revents = 0};
    const bool readable = poll(&request, 1, milliseconds < 0 ? kShortWait : milliseconds) > 0;
    throw_if_interrupted();
    if (readable || milliseconds >= 0) return readable;
  }
}

// A parent may hand us a pipe that does not block.
void ByteInput::read_once() {
  end_ -= begin_;
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_);
  begin_ = 0;
  const ssize_t size = read(descriptor_, buffer_.data() + end_, buffer_.size() - end_);
  if (size >= 0) {
    end_ += size;
    ended_ = size == 0;
  } else if (errno != EAGAIN && errno != EINTR) {
    throw_errno(name_);
  }
}

void TextDecoder::start() {
  for (const Signature& signature : kNotText) {
    if (input_.starts_with(signature.bytes))
      throw Failure(input_.name() + ": " + signature.message);
  }
  for (const auto& [mark, encoding] :
       {std::pair{"\xef\xbb\xbf"sv, Encoding::utf8}, std::pair{"\xff\xfe"sv, Encoding::utf16_le},
        std::pair{"\xfe\xff"sv, Encoding::utf16_be}}) {
    if (marked_ || !input_.starts_with(mark)) continue;
    encoding_ = encoding;
    marked_ = true;
    input_.advance(mark.size());
  }
}

void TextDecoder::skip() { input_.advance(is_utf16() ? 2 : 1); }

void TextDecoder::forget_guess() {
  if (!marked_) encoding_ = Encoding::ascii;
}

std::optional<char32_t> TextDecoder::next() {
  if (input_.peek(1).empty()) return std::nullopt;
  const Utf8Char character = is_utf16() ? peek_utf16() : peek_utf8_or_windows_1252();
  if (!character.whole()) {
    warn("%s ends in the middle of a character, which is left out", input_.name().c_str());
    input_.advance(input_.peek(1).size());
    return std::nullopt;
  }
  if (character.code == 0) {
    refuse(
        "is NUL, so this is binary data, or UTF-16 without a byte order mark (convert that with: "
        "iconv -f UTF-16LE -t UTF-8); for a prompt, --binary-file keeps every byte");
  }
  input_.advance(character.size);
  return character.code;
}

// All before `bytes` was ASCII, which reads the same either way.
void TextDecoder::settle_encoding(std::string_view bytes) {
  const Utf8Char first = read_utf8(bytes);
  if (first.whole() || (first.form == Utf8Char::Form::cut && first.size > 1)) {
    encoding_ = Encoding::utf8;
    return;
  }
  encoding_ = Encoding::windows_1252;
  if (std::exchange(warned_, true)) return;
  warn("%s is not UTF-8 (byte 0x%02X at offset %" PRIu64
       "), so it is read as Windows-1252; if it is something else, convert it with iconv",
       input_.name().c_str(), static_cast<uint8_t>(bytes[0]), input_.offset());
}

Utf8Char TextDecoder::peek_utf16() {
  const size_t high = encoding_ == Encoding::utf16_be ? 0 : 1;
  std::array<char32_t, 2> units{};
  for (size_t i = 0; i < units.size(); ++i) {
    const std::string_view bytes = input_.peek(2 * i + 2).substr(2 * i);
    if (bytes.size() < 2) return {Utf8Char::Form::cut, 1, 0};
    units[i] = static_cast<uint8_t>(bytes[high]) << 8 | static_cast<uint8_t>(bytes[1 - high]);
    if ((units[0] & 0xf800) != 0xd800) return {Utf8Char::Form::whole, 2, units[0]};
  }
  if (units[0] >= 0xdc00 || (units[1] & 0xfc00) != 0xdc00) {
    refuse("starts half of a surrogate pair, so this UTF-16 text is damaged");
  }
  return {Utf8Char::Form::whole, 4, 0x10000 + ((units[0] & 0x3ff) << 10 | (units[1] & 0x3ff))};
}

Utf8Char TextDecoder::peek_utf8_or_windows_1252() {
  const std::string_view bytes = input_.peek_character();
  const auto byte = static_cast<uint8_t>(bytes[0]);
  if (encoding_ == Encoding::ascii && byte >= 0x80) settle_encoding(bytes);
  if (encoding_ != Encoding::windows_1252) {
    const Utf8Char character = read_utf8(bytes);
    if (character.form != Utf8Char::Form::invalid) return character;
    refuse(
        "is not UTF-8, though the text before it is; it may be Windows-1252. Save the whole text "
        "as UTF-8, or drop such bytes with: iconv -c -f UTF-8 -t UTF-8");
  }
  if (is_surely_utf8(bytes)) {
    refuse("is UTF-8, though the text before it is not; save the whole text as UTF-8");
  }
  if (byte < 0x80 || byte > 0x9f) return {Utf8Char::Form::whole, 1, byte};
  if (kWindows1252[byte - 0x80] == 0) {
    refuse("is neither UTF-8 nor Windows-1252; convert the text with: iconv -f ENCODING -t UTF-8");
  }
  return {Utf8Char::Form::whole, 1, kWindows1252[byte - 0x80]};
}

void TextDecoder::refuse(const char* problem) const {
  throw Undecodable(input_.name() + ": the byte at offset " + std::to_string(input_.offset()) +
                    " " + problem);
}

TextInput::TextInput(const std::string& path, const TextInputOptions& options)
    : options_(options), input_(path), decoder_(input_) {
  if (!options.binary) decoder_.start();
}

std::string_view TextInput::read() { return options_.binary ? read_binary() : read_text(); }

std::string TextInput::read_all(size_t max_bytes) {
  std::string text;
  for (std::string_view piece = read(); !piece.empty(); piece = read()) {
    if ((text += piece).size() <= max_bytes) continue;
    throw Failure(name() + " is larger than " + SizeText(max_bytes).c_str());
  }
  return text;
}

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
