#include "runtime/base/utf8.h"

#include <doctest/doctest.h>

#include <set>
#include <string>

namespace shears {
namespace {

std::string written(char32_t code) {
  std::string bytes(kUtf8Bytes, '\0');
  bytes.resize(write_utf8(code, bytes.data()));
  return bytes;
}

TEST_CASE("characters at the edges of each size are written as the compiler writes them") {
  CHECK(written(0x7f) + written(0x80) + written(0x7ff) == "\x7f\u0080\u07ff");
  CHECK(written(0x800) + written(0xffff) == "\u0800\uffff");
  CHECK(written(0x10000) + written(0x10ffff) == "\U00010000\U0010ffff");
}

TEST_CASE("every character is read back, and bytes are cut only if some character starts so") {
  std::set<std::string> starts = {""};
  size_t wrong = 0;
  for (char32_t code = 0; code <= 0x10ffff; code += code == 0xd7ff ? 0x801 : 1) {
    const std::string bytes = written(code);
    const Utf8Char read = read_utf8(bytes + "\x80");
    wrong += !read.whole() || read.code != code || read.size != bytes.size();
    if (code % 64 != 0) continue;
    for (size_t size = 1; size < bytes.size(); ++size) starts.insert(bytes.substr(0, size));
  }

  for (const std::string& start : starts) {
    for (const int byte :
         {0, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xc1, 0xc2, 0xf4, 0xf5}) {
      const std::string bytes = start + static_cast<char>(byte);
      const Utf8Char read = read_utf8(bytes);
      wrong += (read.form == Utf8Char::Form::cut) != starts.contains(bytes);
      wrong += read.whole() && written(read.code) != bytes;
      wrong +=
          read.form == Utf8Char::Form::invalid && read.size != std::max<size_t>(start.size(), 1);
    }
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace shears
