#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "tests/tools/support/schema/checks.h"

namespace shears {
namespace {

TEST_CASE("an unknown keyword or format is ignored, and named once in a warning") {
  const Schema schema = compile_schema(
      R"({"x-a": {"if": 1}, "\u001b": 0, "items": {"x-a": 1, "type": "string", "format": "tag"}})",
      "test");
  CHECK(schema.automaton == compile_schema(R"({"items": {"type": "string"}})", "test").automaton);
  REQUIRE(schema.warnings.size() == 2);
  CHECK(schema.warnings[0].starts_with(R"(test: unknown keywords are ignored: "x-a", ")"));
  CHECK(schema.warnings[0].find('\x1b') == std::string::npos);
  CHECK(schema.warnings[0].find("x-a") == schema.warnings[0].rfind("x-a"));
  CHECK(schema.warnings[1] == R"(test: unknown formats are ignored: "tag")");
  check_mentions(compile_schema("{" + numbered(R"("x@": 0)", 100) + "}", "test").warnings.at(0),
                 R"("x7" and others)");
}

TEST_CASE("a reference may name any part of its document") {
  check_texts(R"({"prefixItems": [{"const": 1}, {"$ref": "#/prefixItems/0"}, {"$ref": "#/x/y"}],
                  "x": {"y": {"$ref": "#two"}}, "$defs": {"z": {"$anchor": "two", "const": 2}}})",
              {"[1,1,2]"}, {"[1,2]", "[1,1,1]"});
  check_texts(R"({"$id": "http://a.org/b/c.json", "$defs": {"n": {"const": 1},
                    "d": {"$id": "d.json", "$defs": {"n": {"const": 2}}, "$ref": "#/$defs/n"}},
                  "prefixItems": [{"$ref": "http://a.org/b/c.json#/$defs/n"}, {"$ref": "/b/d.json"}]})",
              {"[1,2]"}, {"[1,1]", "[2]"});
  check_refused(R"({"$ref": "#/x", "x": {"if": {}}})", R"("if" at #/x/if is not supported)");
  check_refused(R"({"$ref": "#/x/1", "x": [{}]})", "names a definition that is missing");
  check_refused(R"({"$ref": "#/title", "title": "a"})", "#/title is not an object");
}

TEST_CASE("the spellings of older drafts and of OpenAPI are read") {
  check_texts(
      R"({"minimum": 1, "exclusiveMinimum": true, "maximum": 2, "exclusiveMaximum": false})",
      {"1.5", "2"}, {"1"});
  check_texts(R"({"items": [{"const": 1}], "additionalItems": {"const": 2}})", {"[1,2,2]"},
              {"[2]", "[1,1]"});
  check_texts(R"({"items": {"const": 1}, "additionalItems": false})", {"[1,1]"}, {"[2]"});
  check_texts(R"({"properties": {"a": {"required": true, "divisibleBy": 2}}})", {R"({"a":4})"},
              {"{}", R"({"a":3})"});
  check_texts(R"({"type": "integer", "nullable": true})", {"1", "null"}, {"true"});
  check_texts(R"({"type": "integer", "nullable": true, "enum": [1]})", {"1"}, {"null"});
  check_refused(R"({"oneOf": [{"type": "integer", "nullable": true}, {"type": "null"}]})",
                "may fit both branches 0 and 1");
}

TEST_CASE("an object keeps to its number of properties") {
  check_texts(R"({"properties": {"a": {}, "b": {}, "c": {}, "d": {}}, "required": ["c"],
                  "minProperties": 2, "maxProperties": 3})",
              {R"({"a":1,"c":1})", R"({"c":1,"d":1})", R"({"a":1,"b":1,"c":1})"},
              {R"({"c":1})", R"({"a":1,"b":1})", R"({"a":1,"b":1,"c":1,"d":1})"});
  check_texts(R"({"minProperties": 1, "maxProperties": 2})",
              {R"({"a":1})", R"({"a":1,"b":[1,2,3]})"}, {"{}", R"({"a":1,"b":1,"c":1})"});
  check_texts(R"({"maxProperties": 0})", {"{}"}, {R"({"a":1})"});
  check_texts(R"({"enum": [{}, {"a": 1}], "minProperties": 1})", {R"({"a":1})"}, {"{}"});
  check_texts(R"({"anyOf": [{"maxProperties": 1}, {"properties": {"a": {}, "b": {}}},
                            {"maxProperties": 3, "additionalProperties": {"const": 0}}]})",
              {R"({"x":1})", R"({"a":1,"b":1})", R"({"a":0,"b":0,"c":0})"},
              {R"({"x":1,"y":1})", R"({"a":0,"b":0,"c":0,"d":0})"});
  check_refused(R"({"minProperties": 2})", "a free name may repeat");
  check_refused(R"({"minProperties": 2, "properties": {"a": {}}})", R"("minProperties" at)");
}

TEST_CASE("names keep to propertyNames, and their values to patternProperties") {
  check_texts(R"({"propertyNames": {"type": "string"}})", {R"({"é":1})"}, {"1"});
  check_texts(R"({"propertyNames": {"pattern": "^a", "maxLength": 2}, "maxProperties": 3})",
              {R"({"a":1,"ab":1,"ac":1})"}, {R"({"b":1})", R"({"abc":1})"});
  check_texts(R"({"propertyNames": {"enum": ["a", "b"]}})", {R"({"b":1})"}, {R"({"c":1})"});
  check_texts(R"({"propertyNames": {"maxLength": 1}, "properties": {"a": {}, "bb": {}}})",
              {R"({"a":1})"}, {R"({"bb":1})"});
  check_texts(R"({"propertyNames": false})", {"{}"}, {R"({"":1})"});
  check_texts(R"({"patternProperties": {"^a": {"const": 1}, "z$": {"const": 2}},
                  "additionalProperties": {"const": 3}})",
              {R"({"ab":1,"bz":2,"c":3})"}, {R"({"a":3})", R"({"c":1})", R"({"az":1})"});
  check_texts(R"({"patternProperties": {"^a": {"maximum": 1}}, "additionalProperties": false,
                  "properties": {"ab": {"minimum": 1}}, "required": ["ac"]})",
              {R"({"ab":1,"ac":0})"}, {R"({"ab":2,"ac":0})", R"({"ac":2})"});
}

TEST_CASE("a property may need others, or exclude them") {
  const std::string properties = R"({"properties": {"a": {}, "b": {}, "c": {}}, )";
  check_texts(properties + R"("dependencies": {"a": ["b"], "b": {"properties": {"c": false}}}})",
              {"{}", R"({"a":1,"b":1})", R"({"c":1})"}, {R"({"a":1})", R"({"b":1,"c":1})"});
  check_texts(R"({"dependentRequired": {"é": ["b"]}})", {R"({"x":1})"}, {R"({"é":1})"});
  check_texts(properties + R"("not": {"required": ["a", "b"]}})",
              {R"({"a":1,"c":1})", R"({"b":1})"}, {R"({"a":1,"b":1})"});
  check_texts(properties + R"("oneOf": [{"required": ["a", "b"]}, {"required": ["c"]}]})",
              {R"({"a":1,"b":1})", R"({"c":1})", R"({"b":1,"c":1})"},
              {"{}", R"({"a":1})", R"({"a":1,"b":1,"c":1})"});
  check_texts(R"({"oneOf": [{"required": ["a"]}, {"required": ["a", "b"]}]})", {R"({"a":1})"},
              {R"({"a":1,"b":1})", "1"});
  check_refused(R"({"type": "object", "oneOf": [{"required": ["a"], "properties": {"a": {}}},
                     {"patternProperties": {"a": {}}, "additionalProperties": false}]})",
                "may fit both branches 0 and 1");
}

TEST_CASE("not takes away types, or every value") {
  check_texts(R"({"anyOf": [{"not": {}}, {"type": "integer"}]})", {"1"}, {"null"});
  check_texts(R"({"not": {"type": ["null", "number"]}})", {"true", "[]"}, {"null", "1"});
  check_refused(R"({"not": {"const": 1}})", R"("not" at #/not is supported only with)");
}

}  // namespace
}  // namespace shears
