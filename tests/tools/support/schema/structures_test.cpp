#include <doctest/doctest.h>

#include <string>

#include "tests/tools/support/schema/checks.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

std::string nested(size_t depth) { return repeated("[", depth) + "0" + repeated("]", depth); }

TEST_CASE("properties come in order, and only optional ones may be left out") {
  check_texts(R"({"properties": {"z": {}, "b": {}, "a": {}}, "required": ["b"]})",
              {R"({"b":1})", R"({"z":1,"b":1})", R"({"b":1,"a":1})", R"({"z":1,"b":1,"a":1})"},
              {"{}", R"({"z":1})", R"({"b":1,"z":1})", R"({"b":1,})", R"({"b":1,"b":1})",
               R"({"b":1,"c":1})"});
  check_texts(R"({"properties": {"a": {}, "ab": false}})", {"{}", R"({"a":1})"}, {R"({"ab":1})"});
  check_texts(R"({"required": ["a"], "additionalProperties": {"type": "null"}})", {R"({"a":null})"},
              {"{}", R"({"a":1})"});
  check_texts(R"({"properties": {"pattern": {"const": {"not": 1}}}})", {R"({"pattern":{"not":1}})"},
              {"1"});
}

TEST_CASE("an object that describes no property takes any names") {
  check_texts(R"({"additionalProperties": {"type": "integer"}})", {"{}", R"({"a": 1, "é": 2})"},
              {R"({"a":true})", R"({"a":1,})", "{1:1}"});
  check_texts(R"({"type": "object"})", {R"({"a": {"b": [1, "c", null]}})"}, {"[]"});
  check_texts(R"({"additionalProperties": false})", {"{}"}, {R"({"a":1})"});
  check_texts(R"({"properties": {}})", {"{}"}, {R"({"a":1})"});
  check_texts(R"({"properties": {}, "additionalProperties": true})", {R"({"a":1})"}, {"1"});
}

TEST_CASE("an array keeps to its bounds and its items") {
  check_texts(
      R"({"items": {"type": "integer"}, "minItems": 2, "maxItems": 3, "uniqueItems": false})",
      {"[1,2]", "[1,1,1]"}, {"[]", "[1]", "[1,2,3,4]", "[1,2,]", "[1,null]"});
  check_texts(R"({"maxItems": 0})", {"[]"}, {"[1]"});
  check_texts(R"({"items": false})", {"[]"}, {"[1]"});
  check_texts(
      R"({"prefixItems": [{"const": 1}, {"const": 2}], "items": {"const": 3}, "maxItems": 4})",
      {"[]", "[1]", "[1,2,3,3]"}, {"[2]", "[1,3]", "[1,2,3,3,3]"});
}

TEST_CASE("large bounds nest, and take no more room than small ones") {
  const std::string json =
      R"({"maxItems": 1000, "items": {"properties": {"a": {"maxLength": 10000}}}})";
  const std::string item = R"({"a":"xyz"})";
  check_texts(json, {"[" + repeated(item + ",", 999) + item + "]"},
              {"[" + repeated(item + ",", 1000) + item + "]"});
  CHECK(compile_schema(json, "test").automaton.size() < 1024);
}

TEST_CASE("white space may be compact or pretty, and cannot run on") {
  const std::string indent = repeated(" ", limits::kIndentBytes);
  check_texts("{}",
              {"{\n  \"a\": [\n\t1, \n\t2\n  ]\n}", R"({ "a": [ 1, 2 ] })", "[\n" + indent + "1]"},
              {"[  1]", "[\n\n1]", "[\n " + indent + "1]", "[1 ,2]", R"({"a" :1})"});
}

TEST_CASE("any value nests to the limit") {
  check_texts("true", {"1", nested(limits::kValueDepth)}, {nested(limits::kValueDepth + 1), "[}"});
}

TEST_CASE("the branches of an anyOf stay apart, however alike they start") {
  check_texts(R"({"anyOf": [
                   {"properties": {"a": {"type": "integer"}, "b": {"const": 1}}, "required": ["b"]},
                   {"properties": {"a": {"minimum": 5}, "b": {"const": 2}}, "required": ["b"]}]})",
              {R"({"a":1,"b":1})", R"({"a":7,"b":1})", R"({"a":7,"b":2})", R"({"a":7.5,"b":2})"},
              {R"({"a":1,"b":2})", R"({"a":7.5,"b":1})"});
  check_texts(
      R"({"anyOf": [{"maxLength": 1}, {"minLength": 4, "maxLength": 5}, {"const": "abc"}]})",
      {R"("a")", R"("abc")", R"("abcd")", R"("abcde")"}, {R"("ab")", R"("abd")", R"("abcdef")"});
  check_texts(R"({"anyOf": [{"items": {"maximum": 5}, "maxItems": 2},
                            {"items": {"minimum": 3}, "minItems": 4}]})",
              {"[1,4]", "[4,4,4,9]"}, {"[4,4,4]", "[1,4,4,4]", "[9]"});
}

TEST_CASE("the keywords beside anyOf, allOf and $ref apply too") {
  check_texts(R"({"properties": {"a": {"const": 1}, "b": {"const": 2}},
                  "anyOf": [{"required": ["a"]}, {"required": ["b"]}]})",
              {R"({"a":1})", R"({"b":2})", R"({"a":1,"b":2})"}, {"{}", R"({"a":2})"});
  check_texts(R"({"allOf": [{"properties": {"a": {}}, "additionalProperties": false},
                            {"properties": {"a": {"type": "null"}, "b": {}}}]})",
              {R"({"a":null})"}, {R"({"a":1})", R"({"b":1})"});
  check_texts(R"({"$ref": "#/$defs/a~1b%20c", "maximum": 5, "title": "t",
                  "$defs": {"a/b c": {"type": "integer", "minimum": 3}}})",
              {"3", "5"}, {"2", "6"});
}

TEST_CASE("a schema that refers to itself nests to the limit") {
  check_texts(
      R"({"anyOf": [{"const": 0}, {"items": {"$ref": "#"}, "minItems": 1, "maxItems": 1}]})",
      {"0", nested(limits::kValueDepth)}, {"[]", nested(limits::kValueDepth + 1)});
}

TEST_CASE("a oneOf is taken if types, constants or a required property keep its branches apart") {
  check_texts(R"({"oneOf": [{"type": "string"}, {"enum": [1, 2]}, {"const": 3}]})",
              {R"("a")", "2", "3"}, {"4"});
  const std::string branches =
      R"("oneOf": [{"type": "object", "properties": {"kind": {"const": "a"}}},
                   {"type": "object", "properties": {"kind": {"const": "b"}}}])";
  check_refused("{" + branches + "}", R"("oneOf" at #/oneOf is supported only where)");
  check_texts("{" + branches + R"(, "discriminator": {"propertyName": "kind"}})",
              {R"({"kind":"a"})", R"({"kind":"b"})"}, {"{}"});
  check_refused(R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})",
                "may fit both branches 0 and 1");
  check_refused(R"({"oneOf": [{"const": 1}, {"const": 1.0}]})", "may fit both branches 0 and 1");
}

TEST_CASE("annotations change nothing, and are shown in their order") {
  const Schema schema = compile_schema(R"({
    "type": "null", "title": "é", "description": "a\nb", "default": {"not": 1}, "examples": [],
    "$schema": "s", "$id": "i", "$comment": "", "deprecated": true, "readOnly": true,
    "writeOnly": false})",
                                       "test");
  CHECK(schema.automaton == compile_schema(R"({"type": "null"})", "test").automaton);
  CHECK(schema.shown.starts_with(R"({"type":"null","title":"é","description":"a\nb","default":)"));
}

}  // namespace
}  // namespace shears
