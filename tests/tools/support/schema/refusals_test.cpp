#include <doctest/doctest.h>

#include <string>

#include "tests/tools/support/schema/checks.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

TEST_CASE("an unsupported keyword is named with its place, wherever it is") {
  const auto check_keyword = [](const std::string& name) {
    check_refused(R"({")" + name + R"(": 1})",
                  '"' + name + "\" at #/" + name + " is not supported");
  };
  for (const char* name : {"if", "then", "else", "contains", "unevaluatedProperties", "$dynamicRef",
                           "extends", "disallow"}) {
    check_keyword(name);
  }
  check_refused(R"({"properties": {"a/b": {"anyOf": [{}, {"if": {}}]}}})",
                R"("if" at #/properties/a~1b/anyOf/1/if)");
  check_refused(R"({"$defs": {"unused": {"if": {}}}})", "#/$defs/unused/if");
  check_refused(R"({"properties": {"\u001b[2J": 1}})", "[2J is not");
}

TEST_CASE("a keyword's wrong or unsupported value is named") {
  check_refused(R"({"format": 1})", R"("format" at #/format is 1; expected a string)");
  check_refused(R"({"uniqueItems": true})", R"("uniqueItems" at #/uniqueItems is true)");
  check_refused(R"({"minLength": 65536})", "from 0 to 65535");
  check_refused(R"({"const": [123456789012345678901]})", "beyond 64 bits");
  check_refused(R"({"multipleOf": 1e-20})", R"("multipleOf" at #/multipleOf has too many digits)");
  check_refused(R"({"multipleOf": 999983})",
                R"("multipleOf" at #/multipleOf makes the schema too)");
  check_refused(R"({"properties": {"a": 1}})", "#/properties/a is not an object");
  for (const std::string member :
       {R"("type": "text")", R"("type": [])", R"("enum": 1)", R"("anyOf": [])",
        R"("items": [{}], "prefixItems": [{}])", R"("multipleOf": 0)", R"("nullable": 1)",
        R"("properties": [])", R"("required": [1])", R"("maxItems": -1)", R"("minItems": 1.5)",
        R"("minimum": "1")", R"("exclusiveMinimum": "1")", R"("$ref": 1)",
        R"("discriminator": "kind")"}) {
    check_refused("{" + member + "}", member.substr(0, member.find(':')) + " at #/");
  }
}

TEST_CASE("a reference must name a definition, and must not go in a circle") {
  check_refused(R"({"$ref": "#/$defs/a"})", "names a definition that is missing");
  check_refused(R"({"$ref": "other.json"})", R"("$ref" at #/$ref names another document)");
  check_refused(R"({"$defs": {"a": {}}, "items": {"$id": "inner", "$ref": "#/$defs/a"}})",
                "the inner $id");
  check_refused(R"({"$ref": "#"})", "a cycle of $ref");
  check_refused(R"({"anyOf": [{"$ref": "#"}, {}]})", "a cycle of $ref");
}

TEST_CASE("a schema that nothing fits is refused, at the part to blame") {
  for (const char* json :
       {"false", R"({"enum": []})", R"({"minLength": 2, "maxLength": 1})",
        R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})", R"({"minimum": 1e30})",
        R"({"type": "string", "const": 1})", R"({"format": "date", "maxLength": 4})",
        R"({"minItems": 2, "maxItems": 1})"}) {
    check_refused(json, "the schema at # allows no value");
  }
  check_refused(R"({"properties": {"a": false, "b": {"enum": []}}, "required": ["b"]})",
                "the schema at #/properties/b allows no value");
  check_refused(R"({"items": {"$ref": "#"}, "minItems": 1})", "#/items allows no value");
}

TEST_CASE("what is not a schema, or is beyond a limit, is refused") {
  check_refused("", "not valid JSON");
  check_refused("// A note\n{}", "JSON has no comments");
  check_refused("```json\n{}\n```", "remove the Markdown fence");
  check_refused(R"({"minimum": -Infinity})", "JSON has no NaN or Infinity");
  check_refused("{\"enum\": [1,\n]}", "remove the comma before it");
  check_refused("{\"title\": \"\xff\"}", "not valid JSON");
  check_refused("[]", "the schema at # is not an object");
  check_refused(repeated(R"({"items":)", 40), "nested deeper");
  check_refused("{" + numbered(R"("@":0)", limits::kOrderedMembers + 1) + "}", "more members");
  check_texts("{}" + repeated(" ", limits::kSchemaBytes - 2), {"1"}, {""});
  check_refused("{}" + repeated(" ", limits::kSchemaBytes - 1), "longer than the limit");
  check_refused(R"({"const": ")" + repeated("a", 45000) + "\"}", "too complex");
  check_refused(R"({"allOf": [)" + repeated(R"({"anyOf": [{}, {}]},)", 30) + "{}]}",
                "too long to compile");
}

TEST_CASE("an automaton is refused once it outgrows its limit") {
  const auto strings = [](size_t count) {
    return R"({"prefixItems": [)" + numbered(R"({"maxLength": 1@})", count) + "]}";
  };
  CHECK(compile_schema(strings(400), "test").automaton.size() <= limits::kAutomatonBytes);
  check_refused(strings(800), "larger than the limit of 262144 bytes");
}

TEST_CASE("an enum of 3,500 random words of 12 letters fits") {
  Random random(1);
  std::string words;
  for (int word = 0; word < 3500; ++word) {
    words += word == 0 ? "\"" : ",\"";
    for (int letter = 0; letter < 12; ++letter)
      words += static_cast<char>('a' + random.next() % 26);
    words += '"';
  }
  check_texts(R"({"type": "string", "enum": [)" + words + "]}", {words.substr(0, 14)}, {"1"});
}

}  // namespace
}  // namespace shears
