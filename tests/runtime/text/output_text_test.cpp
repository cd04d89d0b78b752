#include "runtime/text/output_text.h"
#include "tests/runtime/text/text_model.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "runtime/base/limits.h"
#include "runtime/base/utf8.h"
#include "runtime/text/random.h"
#include "tests/support/mentions.h"
#include "tools/lab/measure/laid_out.h"

namespace shears {
namespace {

using Stops = std::vector<std::string_view>;

// What each piece lets out, and then what the flush does.
Strings outputs(const Strings& pieces, const Stops& stops = {}) {
  LaidOut<OutputText> text;
  fill_spans(text.bytes(), std::byte{0xa5});
  REQUIRE(text->reset(stops).ok());
  Strings given;
  for (const std::string& piece : pieces) given.emplace_back(text->push(piece));
  given.emplace_back(text->flush());
  return given;
}

std::string joined(const Strings& parts) {
  std::string text;
  for (const std::string& part : parts) text += part;
  return text;
}

TEST_CASE("only whole characters come out, as soon as they are whole") {
  CHECK(outputs({" \xf0\x9f", "\x98", "\x80"}) == Strings{" ", "", "😀", ""});
  CHECK(outputs({"\xf0", "A"}) == Strings{"", "\ufffdA", ""});
  CHECK(outputs({"a\xe2\x82"}) == Strings{"a", "\ufffd"});
  CHECK(outputs({"\xe2\x82\xe2\x82\xac"}) == Strings{"\ufffd€", ""});
  CHECK(outputs({"\xff", "\xc0", "\xed\xa0"}) == Strings{"\ufffd", "\ufffd", "\ufffd\ufffd", ""});
}

TEST_CASE("a stop string ends the text and is never shown") {
  CHECK(outputs({"xE", "N", "Dy", "z"}, {"END"}) == Strings{"x", "", "", "", ""});
  CHECK(outputs({"a", "a", "a", "b"}, {"aab"}) == Strings{"", "", "a", "", ""});
  CHECK(outputs({"a\xc3", "\xa9\xc3"}, {"é"}) == Strings{"a", "", ""});
  CHECK(outputs({"xabc"}, {"abc", "b"}) == Strings{"xa", ""});
  CHECK(outputs({"xab"}, {"b", "ab"}) == Strings{"x", ""});
}

TEST_CASE("text that was held for a stop string comes out once") {
  CHECK(outputs({"Bob", "!"}, {"Bob:"}) == Strings{"", "Bob!", ""});
  CHECK(outputs({"Hi Bob"}, {"Bob:"}) == Strings{"Hi ", "Bob"});
}

TEST_CASE("the text is valid, and the same however it is divided") {
  Random random(1);
  const Strings bytes = {"a", "b", "\xc3", "\xa9", "\xf0", "\x9f", "\x80"};
  const Stops stops = {"aab", "éa", "b\ufffdb"};
  for (int round = 0; round < 500; ++round) {
    Strings pieces(20);
    std::ranges::generate(pieces,
                          [&] { return bytes[static_cast<size_t>(random.next() % bytes.size())]; });
    const Strings given = outputs(pieces, stops);
    for (const std::string& part : given) CHECK(valid_utf8_size(part) == part.size());
    CHECK(joined(given) == joined(outputs({joined(pieces)}, stops)));
  }
}

TEST_CASE("the longest held text and the worst piece fit together") {
  const std::string stop(limits::kStopStringBytes, 'a');
  const Strings pieces = {stop.substr(1) + "\xf0\x9f\x98",
                          std::string(limits::kTokenBytes, '\xff')};
  CHECK(outputs(pieces, {stop})[1] ==
        stop.substr(1) + joined(Strings(limits::kTokenBytes + 1, "\ufffd")));
}

TEST_CASE("a copy of its bytes carries on where it was") {
  LaidOut<OutputText> original;
  LaidOut<OutputText> copy;
  REQUIRE(original->reset(Stops{"END"}).ok());
  CHECK(original->push("xEN") == "x");
  copy_spans(original.bytes(), copy.bytes());
  CHECK(copy->push("D").empty());
  CHECK(copy->stopped());
  CHECK(original->push("d") == "ENd");
  CHECK_FALSE(original->stopped());
}

TEST_CASE("bad stop strings are refused") {
  LaidOut<OutputText> text;
  check_mentions(text->reset(Stops(17, "a")).message(), "17 stop strings; the limit is 16");
  check_mentions(text->reset(Stops{""}).message(), "has 0 bytes");
  check_mentions(text->reset(Stops{std::string(257, 'a')}).message(), "has 257 bytes");
  check_mentions(text->reset(Stops{"\xc3"}).message(), "'\\xc3' is not UTF-8");
}

}  // namespace
}  // namespace shears
