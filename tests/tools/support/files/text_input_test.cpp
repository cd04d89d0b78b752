#include "tools/support/files/text_input.h"

#include <doctest/doctest.h>

#include "tests/support/mentions.h"
#include "tests/support/temp_folder.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

using namespace std::string_literals;

// The text that a file of `bytes` gives, or the message that refuses it.
std::string text_of(const std::string& bytes, const TextInputOptions& options = {}) {
  const TempFolder folder;
  write_file(folder / "prompt", bytes);
  try {
    TextInput input(folder / "prompt", options);
    std::string text;
    for (auto piece = input.read(); !piece.empty(); piece = input.read()) text += piece;
    CHECK(input.bytes_read() == bytes.size());
    CHECK(input.total_bytes() == bytes.size());
    return text;
  } catch (const Failure& failure) {
    return failure.what();
  }
}

std::string utf16(std::u16string_view text, bool big_endian = false) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST_CASE("every way to save a text gives the same UTF-8") {
  const std::string text = "Café “5 €”\n\nC:\\new\\table";
  CHECK(text_of(text) == text);
  CHECK(text_of("\ufeff" + text + "\n") == text);
  CHECK(text_of("Café “5 €”\r\n\r\nC:\\new\\table\r\n") == text);
  CHECK(text_of("Café “5 €”\r\rC:\\new\\table\r") == text);
  CHECK(text_of("Caf\xe9 \x93\x35 \x80\x94\n\nC:\\new\\table") == text);
  for (const bool big_endian : {false, true}) {
    CHECK(text_of(utf16(u"\ufeffCafé “5 €”\r\n\r\nC:\\new\\table😀", big_endian)) == text + "😀");
  }
}

TEST_CASE("only one final newline is dropped") {
  CHECK(text_of("a\n\n") == "a\n");
  CHECK(text_of("a\n ") == "a\n ");
  for (const char* nothing : {"", "\n", "\ufeff", "\xff\xfe"}) CHECK(text_of(nothing).empty());
}

TEST_CASE("characters and line ends may straddle any buffer") {
  std::string saved;
  std::string text;
  std::u16string wide = u"\ufeff";
  for (int i = 0; i < 6000; ++i) {
    saved += "😀a\r\n";
    text += "😀a\n";
    wide += u"😀a\r\n";
  }
  text.pop_back();
  CHECK(text_of(saved) == text);
  CHECK(text_of(utf16(wide)) == text);
}

TEST_CASE("a byte that is not UTF-8 is never garbled, however late it comes") {
  const std::string ascii(100'000, 'a');
  CHECK(text_of(ascii + "\xe9") == ascii + "é");
  check_mentions(text_of("é" + ascii + "\xe9 "), "offset 100002 is not UTF-8");
  check_mentions(text_of("\xe9" + ascii + "é"), "offset 100001 is UTF-8");
  check_mentions(text_of("\ufeff\xe9 "), "offset 3 is not UTF-8");
  check_mentions(text_of("a\x81"), "offset 1 is neither UTF-8 nor Windows-1252");
  check_mentions(text_of(utf16(u"\ufeffa\xd800zz")), "offset 4 starts half of a surrogate pair");
}

TEST_CASE("a character that the end of the input cuts is left out") {
  CHECK(text_of("é\xc3") == "é");
  CHECK(text_of("a\xe2\x80") == "a");
  CHECK(text_of(utf16(u"\ufeffa") + "b") == "a");
  CHECK(text_of(utf16(u"\ufeffa\xd83d")) == "a");
}

TEST_CASE("what is not text is refused, with a way to get text") {
  check_mentions(text_of("%PDF-1.7\n"), "pdftotext");
  check_mentions(text_of("PK\x03\x04"), "unzip");
  check_mentions(text_of("\x1f\x8b\x08"), "zcat");
  check_mentions(text_of("\xff\xfe\0\0a\0\0\0"s), "UTF-32");
  check_mentions(text_of(utf16(u"no mark")), "offset 1 is NUL");
}

TEST_CASE("binary mode keeps every byte") {
  for (const std::string& bytes : {"\ufeffa\r\n\0\xff\n"s, "%PDF-" + std::string(9000, '\r')}) {
    CHECK(text_of(bytes, {.binary = true}) == bytes);
  }
}

TEST_CASE("skipping counts stored bytes and moves on to a character") {
  const std::string bytes = "\ufeffa\r\né!";
  CHECK(text_of(bytes, {.skip_bytes = 3}) == "a\né!");
  CHECK(text_of(bytes, {.skip_bytes = 4}) == "\né!");
  CHECK(text_of(bytes, {.skip_bytes = 5}) == "é!");
  CHECK(text_of(bytes, {.skip_bytes = 7}) == "!");
  CHECK(text_of(bytes, {.skip_bytes = 99}).empty());
  CHECK(text_of(utf16(u"\ufeff😀ab"), {.skip_bytes = 3}) == "ab");
  CHECK(text_of(std::string(9000, 'a') + "é", {.binary = true, .skip_bytes = 9001}) == "\xa9");
}

}  // namespace
}  // namespace shears
