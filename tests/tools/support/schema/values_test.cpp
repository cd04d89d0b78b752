#include <doctest/doctest.h>

#include <string>

#include "runtime/base/utf8.h"
#include "tests/tools/support/schema/checks.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

std::string in_quotes(const std::string& text) { return '"' + text + '"'; }

TEST_CASE("a text is one value of a named type, with nothing around it") {
  check_texts(R"({"type": "null"})", {"null"}, {"", "nul", " null", "null ", "null\n", "0"});
  check_texts(R"({"type": "boolean"})", {"true", "false"}, {"True", "null"});
  check_texts(R"({"type": ["integer", "null"]})", {"7", "null"}, {"7.5", "true", "7 "});
}

TEST_CASE("a string is valid UTF-8 and JSON, without raw control characters") {
  check_texts(R"({"type": "string"})",
              {R"("")", R"("a é € 😀 [~]")", R"("\" \\ \/ \b \f \n \r \t \u00e9 \uD7FF")"},
              {"\"\n\"", "\"\x7f\"", "\"\xc2\x85\"", "\"\xc3\"", "\"\xc0\x80\"", "\"\xed\xa0\x80\"",
               "\"\xf4\x90\x80\x80\"", R"("\x")", R"("\u12")", R"("\ud83d")", R"(""")"});

  const Schema schema = compile_schema(R"({"minLength": 200})", "test");
  Random random(1);
  const std::string text = random_text(unwrap(Automaton::parse(schema.automaton)), random);
  CHECK(valid_utf8_size(text) == text.size());
}

TEST_CASE("a string's length counts code points") {
  check_texts(R"({"type": "string", "minLength": 2, "maxLength": 3})",
              {R"("ab")", R"("😀é€")", R"("\n\u0041")"}, {R"("😀")", R"("\u0041")", R"("abcd")"});
  check_texts(R"({"maxLength": 0})", {R"("")"}, {R"("a")"});
  check_texts(R"({"minLength": 1.0, "maxLength": 2e0})", {R"("ab")"}, {R"("")", R"("abc")"});
  check_texts(R"({"maxLength": 10000})", {in_quotes(repeated("é", 10000))},
              {in_quotes(repeated("a", 10001))});
  check_texts(R"({"maxLength": 5000000000})", {in_quotes(repeated("a", 65535))},
              {in_quotes(repeated("a", 65536))});
  check_texts(R"({"minLength": 1})", {in_quotes(repeated("a", 70000))}, {R"("")"});
}

TEST_CASE("a format allows only dates, times and ids that exist") {
  check_texts(R"({"format": "date"})", {R"("2024-02-29")", R"("2000-02-29")", R"("1999-12-31")"},
              {R"("2023-02-29")", R"("1900-02-29")", R"("2024-04-31")", R"("2024-13-01")"});
  check_texts(R"({"format": "time"})", {R"("23:59:59Z")", R"("08:00:00.123456-05:30")"},
              {R"("24:00:00Z")", R"("08:00:00")", R"("08:00:00.1234567Z")"});
  check_texts(R"({"format": "date-time"})", {R"("2024-05-01T12:30:00+02:00")"},
              {R"("2024-05-01 12:30:00Z")"});
  check_texts(R"({"format": "uuid", "maxLength": 36})",
              {R"("01234567-89ab-cdef-ABCD-0123456789ab")"},
              {R"("01234567-89ab-cdef-ABCD-0123456789ag")"});
}

TEST_CASE("digits cannot run on") {
  check_texts(R"({"type": "integer"})", {"0", "-5", repeated("9", limits::kIntegerDigits)},
              {"-", "-0", "01", "1.0", "1e2", repeated("1", limits::kIntegerDigits + 1)});
  check_texts(R"({"type": "number"})", {"3", "-0.5", "6.02e23", "1E-9", "0." + repeated("3", 15)},
              {"1.", ".5", "1e", "1e100", "0." + repeated("3", 16), "1." + repeated("3", 15)});
}

TEST_CASE("a number keeps to its bounds, also once it is rounded to a double") {
  check_texts(R"({"minimum": 0, "maximum": 1})", {"0", "0.0", "0.95", "1", "1.000"},
              {"-0.1", "1.001", "2", "0.5e1"});
  check_texts(R"({"exclusiveMinimum": 0, "exclusiveMaximum": 1})",
              {"0.001", "0." + repeated("9", 15)}, {"0", "0.00", "1", "0." + repeated("9", 17)});
  check_texts(R"({"exclusiveMinimum": 0})", {"1e-9", "250"}, {"0e5", "-1"});
  check_texts(R"({"minimum": 0.1, "exclusiveMinimum": 0.1})", {"0.11"}, {"0.1", "0.10"});
  check_texts(R"({"minimum": 0.30000000000000004})", {"0.300000000000001"}, {"0.3"});
  check_texts(R"({"minimum": 1e-300, "maximum": 1e300})", {"0.001", "123456"}, {"0"});
  check_texts(R"({"type": "integer", "minimum": 9007199254740993})", {"9007199254740993"},
              {"9007199254740992"});
}

std::string hundredths_text(int hundredths) {
  std::string text = std::to_string(hundredths / 100.0);
  text.erase(text.find_last_not_of('0') + 1);
  return text.substr(0, text.find_last_not_of('.') + 1);
}

// Tries every hundredth from -13 to 13. The bounds are in hundredths too.
void check_range(int low, int high, bool exclusive, bool integer) {
  const std::string json =
      std::string(R"({"type": )") + (integer ? R"("integer")" : R"("number")") +
      (exclusive ? R"(, "exclusiveMinimum": )" : R"(, "minimum": )") + hundredths_text(low) +
      (exclusive ? R"(, "exclusiveMaximum": )" : R"(, "maximum": )") + hundredths_text(high) + "}";
  const Schema schema = compile_schema(json, "test");
  const Automaton automaton = unwrap(Automaton::parse(schema.automaton));
  for (int value = -1300; value <= 1300; ++value) {
    const bool inside = exclusive ? low < value && value < high : low <= value && value <= high;
    const bool fits = inside && (!integer || value % 100 == 0);
    REQUIRE_MESSAGE(accepts_text(automaton, hundredths_text(value)) == fits, json, " and ", value);
  }
}

TEST_CASE("a range has exactly the numbers in it") {
  Random random(1);
  for (int round = 0; round < 48; ++round) {
    const int unit = round % 3 == 0 ? 100 : round % 3 == 1 ? 10 : 1;
    const int low = (static_cast<int>(random.next() % 2200) - 1200) / unit * unit;
    const int high = low + 200 + static_cast<int>(random.next() % 1200) / unit * unit;
    check_range(low, high, round % 2 == 0, round % 4 < 2);
  }
}

TEST_CASE("multipleOf has exactly the multiples in a range") {
  for (const int step : {1, 5, 25, 30, 70, 100, 250, 1200}) {  // In hundredths.
    const std::string json =
        R"({"minimum": -13, "maximum": 37.5, "multipleOf": )" + std::to_string(step / 100.0) + "}";
    const Schema schema = compile_schema(json, "test");
    const Automaton automaton = unwrap(Automaton::parse(schema.automaton));
    for (int value = -1500; value <= 4000; ++value) {
      const bool fits = value >= -1300 && value <= 3750 && value % step == 0;
      REQUIRE_MESSAGE(accepts_text(automaton, hundredths_text(value)) == fits, json, " and ",
                      value);
    }
  }
  check_texts(R"({"type": "integer", "multipleOf": 1000})", {"0", "-1700000000000"},
              {"100", "1e3"});
  check_texts(R"({"type": "integer", "multipleOf": 1.5})", {"3"}, {"1.5", "2"});
  check_texts(R"({"allOf": [{"multipleOf": 0.4}, {"multipleOf": 3}]})", {"6"}, {"3", "1.2"});
  check_texts(R"({"enum": [0.3, 0.35, 7], "multipleOf": 0.1})", {"0.3", "7"}, {"0.35"});
}

TEST_CASE("an enum or a const allows its values, if they fit the keywords beside it") {
  check_texts(R"({"enum": [1, 12, 1.5, "a\"b", null]})", {"1", "12", "1.5", R"("a\"b")", "null"},
              {"2", "121", R"("a")"});
  check_texts(R"({"const": {"a": [1, {}], "b": []}})",
              {R"({"a":[1,{}],"b":[]})", "{\n \"a\": [1, {}], \"b\": [ ]\n}"},
              {R"({"a":[1,{}]})", R"({"a":[1],"b":[]})"});
  check_texts(R"({"enum": [1, 2.5, 7, "x"], "type": "integer", "maximum": 5})", {"1"},
              {"2.5", "7", R"("x")"});
  check_texts(R"({"enum": ["é", "ab", 3], "maxLength": 1})", {R"("é")", "3"}, {R"("ab")"});
  check_texts(R"({"enum": [1, 2], "const": 2})", {"2"}, {"1"});
  check_texts(R"({"enum": [[1], ["a"], [1, 2], {}, {"a": 1}], "items": {"type": "integer"},
                  "maxItems": 1, "required": ["a"]})",
              {"[1]", R"({"a":1})"}, {R"(["a"])", "[1,2]", "{}"});
}

}  // namespace
}  // namespace shears
