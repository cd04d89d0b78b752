#include <doctest/doctest.h>

#include <string>

#include "tests/tools/support/schema/checks.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

// `count` parts with commas between them, each with its number in place of the "@".
std::string numbered(const std::string& part, size_t count) {
  std::string list;
  for (size_t i = 0; i < count; ++i) {
    list += (i == 0 ? "" : ",") + std::string(part).replace(part.find('@'), 1, std::to_string(i));
  }
  return list;
}

TEST_CASE("an unsupported keyword is named with its place, wherever it is") {
  const auto check_keyword = [](const std::string& name) {
    check_refused(R"({")" + name + R"(": 1})",
                  '"' + name + "\" at #/" + name + " is not supported");
  };
  for (const char* name : {"pattern", "not", "if", "multipleOf", "contains", "minProperties",
                           "patternProperties", "propertyNames", "nullable", "x-mine"}) {
    check_keyword(name);
  }
  check_refused(R"({"properties": {"a/b": {"anyOf": [{}, {"pattern": "x"}]}}})",
                R"("pattern" at #/properties/a~1b/anyOf/1/pattern)");
  check_refused(R"({"$defs": {"unused": {"not": {}}}})", "#/$defs/unused/not");
  check_refused(R"({"\u001b[2J": 1})", "[2J\" at");
}

TEST_CASE("a keyword's wrong or unsupported value is named") {
  check_refused(R"({"format": "email"})",
                R"("format" at #/format is "email"; expected date, time)");
  check_refused(R"({"uniqueItems": true})", R"("uniqueItems" at #/uniqueItems is true)");
  check_refused(R"({"minLength": 65536})", "from 0 to 65535");
  check_refused(R"({"const": [123456789012345678901]})", "beyond 64 bits");
  check_refused(R"({"format": "date", "maxLength": 4})",
                R"("format" at #/format is not supported)");
  check_refused(R"({"format": "date", "const": "x"})", R"("format" at #/format is not supported)");
  check_refused(R"({"properties": {"a": 1}})", "#/properties/a is not an object");
  for (const std::string member :
       {R"("type": "text")", R"("type": [])", R"("enum": 1)", R"("anyOf": [])", R"("items": [{}])",
        R"("properties": [])", R"("required": [1])", R"("maxItems": -1)", R"("minItems": 1.5)",
        R"("minimum": "1")", R"("exclusiveMinimum": true)", R"("$ref": 1)",
        R"("discriminator": "kind")"}) {
    check_refused("{" + member + "}", member.substr(0, member.find(':')) + " at #/");
  }
}

TEST_CASE("a reference must name a definition, and must not go in a circle") {
  check_refused(R"({"$ref": "#/$defs/a"})", "names a definition that is missing");
  check_refused(R"({"$ref": "other.json"})", R"("$ref" at #/$ref is supported only as)");
  check_refused(R"({"items": {"$id": "inner", "items": {"$ref": "#"}}})", "in an inner $id");
  check_refused(R"({"$ref": "#"})", "a circle of $ref");
  check_refused(R"({"anyOf": [{"$ref": "#"}, {}]})", "a circle of $ref");
}

TEST_CASE("a schema that nothing fits is refused, at the part to blame") {
  for (const char* json :
       {"false", R"({"enum": []})", R"({"minLength": 2, "maxLength": 1})",
        R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})", R"({"minimum": 1e30})",
        R"({"type": "string", "const": 1})", R"({"minItems": 2, "maxItems": 1})"}) {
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

}  // namespace
}  // namespace shears
