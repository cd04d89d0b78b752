#include <doctest/doctest.h>

#include <array>
#include <regex>
#include <string>
#include <vector>

#include "tests/tools/support/schema/checks.h"

namespace shears {
namespace {

// `pattern` is as it stands in JSON.
std::string with_pattern(const std::string& pattern, const std::string& more = "") {
  return R"({"pattern": ")" + pattern + '"' + more + "}";
}

TEST_CASE("a pattern matches anywhere, unless it is anchored") {
  check_texts(with_pattern("^[0-9]{5}$"), {R"("01234")"}, {R"("0123")", R"("012345")", "1"});
  check_texts(with_pattern("[a-m]+[n-z]"), {R"("bz")", R"("é\"bbz😀")"}, {R"("b z")", R"("")"});
  check_texts(with_pattern("^a|[b-z]$"), {R"("ax")", R"("xb")"}, {R"("xa")", R"("b\n")"});
  check_texts(with_pattern(R"(^(?<x>a{2,}?)(?:\\.|\\x41|\\u00e9){x}[\\]\\-]$)"),
              {R"("aa.{x}]")", R"("aaaA{x}-")", R"("aaé{x}-")"}, {R"("a.{x}]")", R"("aab{x}]")"});
}

TEST_CASE("a pattern's characters are written as JSON and UTF-8") {
  check_texts(with_pattern(R"(^[\"\\\\\\n]$)"), {R"("\"")", R"("\\")", R"("\n")"},
              {R"(""")", R"("\")", "\"\n\"", R"("\t")"});
  check_texts(with_pattern("^[é-😀]$"), {"\"é\"", "\"\u07ff\"", "\"\u0800\"", "\"\uffff\"", "\"😀\""},
              {"\"è\"", "\"😁\"", "\"\xed\xa0\x80\"", "\"\xe0\x80\x80\""});
}

TEST_CASE("a class has only the characters that all validators agree on") {
  check_texts(with_pattern(R"(^\\d\\w\\s.$)"), {R"("1_ é")"},
              {R"("٣_ a")", R"("1é a")", "\"1_\u00a0a\"", R"("1_ \r")"});
  check_texts(with_pattern(R"(^\\D[^\\w]\\S$)"), {R"("a-é")"},
              {R"("٣-a")", R"("aéa")", "\"a-\u00a0\""});
  check_texts(with_pattern(R"(^(?!\\d|a$))"), {R"("b")"}, {R"("٣")", R"("a\n")"});
}

TEST_CASE("a pattern holds together with lengths, formats, constants and other patterns") {
  check_texts(with_pattern("^a+@b+$", R"(, "minLength": 5, "maxLength": 1000)"),
              {R"("aa@bb")", '"' + repeated("a", 998) + "@b\""},
              {R"("a@bb")", '"' + repeated("a", 999) + "@b\""});
  check_texts(with_pattern("^.{2,60000}$"), {'"' + repeated("é", 60000) + '"'},
              {R"("a")", '"' + repeated("a", 60001) + '"'});
  check_texts(with_pattern("^2024", R"(, "format": "date")"), {R"("2024-02-29")"},
              {R"("2025-01-01")", R"("2024-02-30")"});
  check_texts(with_pattern("^a", R"(, "enum": ["ab", "ba", 1])"), {R"("ab")", "1"}, {R"("ba")"});
  check_texts(R"({"allOf": [{"pattern": "a"}, {"pattern": "b"}]})", {R"("ba")"}, {R"("a")"});
  check_texts(R"({"anyOf": [{"pattern": "^a+b$", "maxLength": 4}, {"minLength": 6, "maxLength": 6},
                            {"pattern": "^a+c$", "minLength": 3}]})",
              {R"("aaab")", R"("aaaaab")", R"("aaaaaaac")"}, {R"("aaaab")", R"("ac")"});
  check_texts(
      with_pattern("^(?=.{1,253}$)[a-z]{1,63}(-[a-z]{1,63})*$", R"(, "format": "hostname")"),
      {R"("a-b")"}, {R"("a.b")"});
  check_refused(with_pattern("^[0-9:]+$", R"(, "format": "time")"),
                R"("format" at #/format has no)");
  check_refused(with_pattern("^(aa)+$", R"(, "minLength": 3, "maxLength": 3)"), "allows no value");
}

std::string random_pattern(Random& random, int depth) {
  const auto one_of = [&](const auto& list) -> std::string {
    return list[static_cast<size_t>(random.next() % list.size())];
  };
  if (depth == 0) return one_of(std::array{"a", "b", "ab", "[ab]", "[^a]", "a?", "b*"});
  const std::string first = random_pattern(random, depth - 1);
  const std::string second = random_pattern(random, depth - 1);
  const std::string repeat = one_of(std::array{"*", "+", "?", "{2}", "{1,2}", "{2,}"});
  const std::string look = one_of(std::array{"(?=", "(?!"});
  return one_of(std::array{first + second, "(" + first + "|" + second + ")",
                           "(" + first + ")" + repeat, "(" + first + "a)" + repeat + second,
                           look + first + ")" + second, "(" + first + "$|" + second + ")"});
}

TEST_CASE("random patterns with random lengths accept just what std::regex finds") {
  std::vector<std::string> texts = {""};
  for (size_t i = 0; texts[i].size() < 6; ++i) {
    for (const char letter : {'a', 'b'}) texts.push_back(texts[i] + letter);
  }
  Random random(1);
  for (int round = 0; round < 120; ++round) {
    const std::string pattern = std::string(round % 4 == 0 ? "" : "^") +
                                random_pattern(random, 1 + round % 3) + (round % 5 == 0 ? "" : "$");
    const uint64_t min = random.next() % 4;
    const uint64_t max = min + random.next() % 6;
    const std::string bounds = R"(, "minLength": )" + std::to_string(min) +
                               (max > 6 ? "" : R"(, "maxLength": )" + std::to_string(max));
    // With null, it compiles even if no string fits.
    const std::string json = with_pattern(pattern, bounds + R"(, "type": ["string", "null"])");
    const Schema schema = compile_schema(json, "test");
    const Automaton automaton = unwrap(Automaton::parse(schema.automaton));
    const std::regex oracle(pattern);
    for (const std::string& text : texts) {
      const bool fits = text.size() >= min && text.size() <= max && std::regex_search(text, oracle);
      REQUIRE_MESSAGE(accepts_text(automaton, '"' + text + '"') == fits, json, " and ", text);
    }
    for (int walk = 0; walk < 4 && max <= 6; ++walk) random_text(automaton, random);
  }
}

TEST_CASE("a pattern that is wrong, not regular or too large is refused by name") {
  for (const char* pattern :
       {"(a", "a)", "[a", "[]", "[b-a]", "*", "a**", "a{2,1}", "a{,2}", "^*", "a{70000}", R"(\\)",
        R"(\\x4)", R"(\\b)", R"(\\p{L})", R"(\\ud83d)", "(?i)a", "(?<=a)b", "[[:alpha:]]"}) {
    check_refused(with_pattern(pattern), R"("pattern" at #/pattern is not supported: it has )");
  }
  check_refused(with_pattern(R"((a)\\1)"), "it has a backreference");
  check_refused(R"({"patternProperties": {"(": {}}})", R"("patternProperties" at)");
  check_refused(with_pattern(repeated("(", 1000)), "nested more than 32 deep");
  for (const std::string& pattern :
       {std::string("a.{30}$"), std::string("((){9999}){9999}"), repeated("a*", 1000)}) {
    check_refused(with_pattern(pattern), R"("pattern" at #/pattern makes the schema too complex)");
  }
}

TEST_CASE("the common formats allow their usual values, and no wrong ones") {
  const auto check_format = [](const std::string& name, Texts accepted, Texts refused) {
    const std::string json = R"({"format": ")" + name + "\"}";
    const Schema schema = compile_schema(json, "test");
    const Automaton automaton = unwrap(Automaton::parse(schema.automaton));
    for (const auto& text : accepted)
      CHECK_MESSAGE(accepts_text(automaton, '"' + text + '"'), text);
    for (const auto& text : refused)
      CHECK_MESSAGE(!accepts_text(automaton, '"' + text + '"'), text);
    CHECK(schema.warnings.empty());
  };
  check_format("email", {"ada.l+x@mail.example.org"}, {"a..b@c.org", "a@b", "a@-b.org"});
  check_format("hostname", {"a-1.example.com"}, {"a-.com", "1.2", repeated("a", 64)});
  check_format("ipv4", {"192.168.0.255"}, {"1.2.3.256", "01.2.3.4", "1.2.3"});
  check_format("ipv6", {"::", "::1", "fe80::1:2", "1:2:3:4:5:6:7:8", "1:2:3:4:5:6:7::"},
               {"1::2::3", "1:2:3:4:5:6:7", "1:2:3:4::5:6:7:8", "12345::"});
  check_format("uri", {"https://a.org:8080/b%20c?d=e#f", "http://10.0.0.1", "urn:isbn:1"},
               {"a.org", "http://", "http://a/b c", "http://a/%2", "http://a:99999"});
  check_format("uri-reference", {"../a?b", "#c", "http://a.org"}, {"a b", "1:2"});
  check_format("duration", {"P1Y2M3DT4H5M6S", "PT90M", "P2W"}, {"P", "PT", "P1H", "P1W2D"});
  check_format("uuid4", {"01234567-89ab-4def-abcd-0123456789ab"},
               {"01234567-89ab-1def-abcd-0123456789ab", "01234567-89ab-4def-cbcd-0123456789ab"});
  check_format("json-pointer", {"", "/a~1b/0"}, {"a", "/~2"});
  check_format("byte", {"", "QQ==", "QUJD"}, {"QQ", "Q==="});
  check_texts(R"({"format": "int32"})", {"-2147483648"}, {"2147483648", R"("a")"});
  check_texts(R"({"format": "date", "enum": ["x", "2024-01-01"]})", {R"("2024-01-01")"},
              {R"("x")"});
}

}  // namespace
}  // namespace shears
