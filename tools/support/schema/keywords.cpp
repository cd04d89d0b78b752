#include "tools/support/schema/keywords.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tools/support/schema/strings.h"

namespace shears::schema {
namespace {

// What a keyword's value must be.
enum class Form : uint8_t {
  annotation,  // Anything: it asks nothing of a value.
  schema,
  schema_list,
  schema_map,
  reference,
  types,
  value,
  value_list,
  name_list,
  number,
  min,
  max,
  format,
  only_false,
  discriminator,
};

struct Keyword {
  const char* name;
  Form form;
  uint8_t about = 0;  // Types.
};

constexpr auto kKeywords = std::to_array<Keyword>({
    {"type", Form::types},
    {"enum", Form::value_list},
    {"const", Form::value},
    {"anyOf", Form::schema_list},
    {"oneOf", Form::schema_list},
    {"allOf", Form::schema_list},
    {"discriminator", Form::discriminator},
    {"$ref", Form::reference},
    {"$defs", Form::schema_map},
    {"definitions", Form::schema_map},
    {"properties", Form::schema_map, kObject},
    {"required", Form::name_list, kObject},
    {"additionalProperties", Form::schema, kObject},
    {"items", Form::schema, kArray},
    {"prefixItems", Form::schema_list, kArray},
    {"minItems", Form::min, kArray},
    {"maxItems", Form::max, kArray},
    {"uniqueItems", Form::only_false, kArray},
    {"minLength", Form::min, kString},
    {"maxLength", Form::max, kString},
    {"format", Form::format, kString},
    {"minimum", Form::number, kNumber},
    {"maximum", Form::number, kNumber},
    {"exclusiveMinimum", Form::number, kNumber},
    {"exclusiveMaximum", Form::number, kNumber},
    {"title", Form::annotation},
    {"description", Form::annotation},
    {"default", Form::annotation},
    {"examples", Form::annotation},
    {"deprecated", Form::annotation},
    {"readOnly", Form::annotation},
    {"writeOnly", Form::annotation},
    {"$schema", Form::annotation},
    {"$id", Form::annotation},
    {"$comment", Form::annotation},
});

const Keyword* find_keyword(const std::string& name) {
  for (const Keyword& keyword : kKeywords) {
    if (name == keyword.name) return &keyword;
  }
  return nullptr;
}

// The parser rounds an integer that does not fit in 64 bits, and does not say so.
bool is_exact(const Json& value) {
  if (value.is_structured()) return std::all_of(value.begin(), value.end(), is_exact);
  return !value.is_number_float() || std::fabs(value.get<double>()) < 0x1p63;
}

// JSON Schema takes 3.0 for 3.
bool is_count(const Json& value) {
  return value.is_number() && value.get<double>() >= 0 &&
         std::trunc(value.get<double>()) == value.get<double>();
}

bool is_name_list(const Json& value) {
  return value.is_array() &&
         std::ranges::all_of(elements_of(value), [](const Json& name) { return name.is_string(); });
}

// Null if `value` has the form, as far as can be told without looking at other schemas.
const char* expectation_unmet(Form form, const Json& value) {
  const auto unless = [](bool met, const char* expected) { return met ? nullptr : expected; };
  static_assert(limits::kAutomatonCount == 65535, "a message below says so");
  switch (form) {
    case Form::schema:
      return unless(value.is_object() || value.is_boolean(), "one schema");
    case Form::schema_list:
      return unless(value.is_array() && !value.empty(), "an array of schemas");
    case Form::schema_map:
      return unless(value.is_object(), "an object of schemas");
    case Form::reference:
      return unless(value.is_string(), "a string");
    case Form::types:
      return unless(types_named(value) != 0,
                    "object, array, string, number, integer, boolean or null, or a list of them");
    case Form::value_list:
      if (!value.is_array()) return "an array";
      [[fallthrough]];
    case Form::value:
      return unless(is_exact(value), "no number beyond 64 bits");
    case Form::name_list:
      return unless(is_name_list(value), "an array of names");
    case Form::number:
      return unless(value.is_number(), "a number");
    case Form::min:
      return unless(is_count(value) && value.get<double>() <= limits::kAutomatonCount,
                    "a whole number from 0 to 65535");
    case Form::max:
      return unless(is_count(value), "a whole number of at least 0");
    case Form::format:
      return unless(value.is_string() && find_format(text_of(value)) != nullptr,
                    "date, time, date-time or uuid");
    case Form::only_false:
      return unless(value.is_boolean() && !value.get<bool>(), "false");
    default:
      return nullptr;
  }
}

void check_discriminator(const SchemaDocument& document, const Json& value) {
  const Json* name = document.find(&value, "propertyName");
  if (name == nullptr || !name->is_string()) document.refuse(value, "has no propertyName");
}

// `rebased` is set in and below an inner $id, where "#" no longer means the whole document.
void check_schema(const SchemaDocument& document, const Json& schema, bool rebased) {
  if (schema.is_boolean()) return;
  if (!schema.is_object()) document.refuse_schema(schema, "is not an object, true or false");
  rebased = rebased || (&schema != &document.root() && document.find(&schema, "$id") != nullptr);

  for (const auto& [name, value] : members_of(schema)) {
    const Keyword* keyword = find_keyword(name);
    if (keyword == nullptr) document.refuse(value, "is not supported");
    const Form form = keyword->form;
    if (const char* expected = expectation_unmet(form, value)) {
      document.refuse(
          value, std::string("is ") + Printable(value.dump()).c_str() + "; expected " + expected);
    }
    if (form == Form::discriminator) check_discriminator(document, value);
    if (form == Form::reference && rebased)
      document.refuse(value, "is not supported in an inner $id");
    if (form == Form::reference) document.resolve(value);
    if (form == Form::schema) check_schema(document, value, rebased);
    if (form == Form::schema_list || form == Form::schema_map) {
      for (const Json& inner : value) check_schema(document, inner, rebased);
    }
  }
}

}  // namespace

void check_keywords(const SchemaDocument& document) {
  check_schema(document, document.root(), false);
}

Types types_implied(const Json& schema) {
  Types types = 0;
  for (const auto& member : members_of(schema)) types |= find_keyword(member.first)->about;
  return types;
}

}  // namespace shears::schema
