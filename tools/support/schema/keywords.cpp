#include "tools/support/schema/keywords.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "tools/support/schema/values.h"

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
      document.refuse(value, std::string("is ") + Printable(dump_json(value)).c_str() +
                                 "; expected " + expected);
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

// Each step leaves keywords out, which only lets more values fit. So a proof holds for the whole.
class Prover {
 public:
  // The value is known to be of `types`, and to have the property `tag` if it is an object.
  struct Known {
    Types types = kAnyType;
    const Json* tag = nullptr;
    size_t steps = 0;  // Taken so far, since references may go in a circle.
  };

  explicit Prover(const SchemaDocument& document) : document_(document) {}

  bool exclusive(const Json& a, const Json& b, Known known) const {
    constexpr size_t kMaxSteps = 8;
    if (known.steps++ == kMaxSteps) return false;
    if (const Json* reference = find(a, "$ref"))
      return exclusive(document_.resolve(*reference), b, known);
    if (const Json* reference = find(b, "$ref"))
      return exclusive(a, document_.resolve(*reference), known);

    known.types &= types_of(a) & types_of(b);
    return known.types == 0 || constants_differ(a, b) ||
           (known.types == kObject && a_property_differs(a, b, known)) ||
           parts_exclude(a, b, known) || parts_exclude(b, a, known);
  }

  Types types_of(const Json& schema) const {
    if (schema.is_boolean()) return schema.get<bool>() ? kAnyType : 0;
    const Json* names = find(schema, "type");
    Types types = 0;
    for (const Json& constant : constants_of(schema)) types |= type_of(constant);
    return (types == 0 ? kAnyType : types) & (names == nullptr ? kAnyType : types_named(*names));
  }

 private:
  const Json* find(const Json& schema, std::string_view keyword) const {
    return document_.find(&schema, keyword);
  }

  std::span<const Json> constants_of(const Json& schema) const {
    if (const Json* constant = find(schema, "const")) return {constant, 1};
    const Json* list = find(schema, "enum");
    if (list == nullptr) return {};
    document_.effort().spend(list->size());
    return elements_of(*list);
  }

  // Arrays and objects are not compared.
  bool may_be_equal(const Json& a, const Json& b) const {
    document_.effort().spend(2 + (a.is_string() ? text_of(a).size() / 64 : 0));
    if (a.is_number() && b.is_number()) return a.get<double>() == b.get<double>();
    if (type_of(a) != type_of(b)) return false;
    if (a.is_string()) return text_of(a) == text_of(b);
    return !a.is_boolean() || a.get<bool>() == b.get<bool>();
  }

  bool constants_differ(const Json& a, const Json& b) const {
    const std::span<const Json> ours = constants_of(a);
    const std::span<const Json> theirs = constants_of(b);
    for (const Json& one : ours) {
      for (const Json& other : theirs) {
        if (may_be_equal(one, other)) return false;
      }
    }
    return !ours.empty() && !theirs.empty();
  }

  bool a_property_differs(const Json& a, const Json& b, const Known& known) const {
    const Json* properties = find(a, "properties");
    if (properties == nullptr) return false;
    for (const auto& [name, ours] : members_of(*properties)) {
      const Json* theirs = document_.find(find(b, "properties"), name);
      if (theirs == nullptr) theirs = find(b, "additionalProperties");
      if (theirs == nullptr) continue;
      const bool present = (known.tag != nullptr && text_of(*known.tag) == name) ||
                           document_.lists(find(a, "required"), name) ||
                           document_.lists(find(b, "required"), name);
      if (present && exclusive(ours, *theirs, {.steps = known.steps})) return true;
    }
    return false;
  }

  bool parts_exclude(const Json& whole, const Json& other, const Known& known) const {
    const auto excludes = [&](const Json& part) { return exclusive(part, other, known); };
    for (const std::string_view keyword : {"anyOf", "oneOf"}) {
      const Json* branches = find(whole, keyword);
      if (branches != nullptr && std::ranges::all_of(elements_of(*branches), excludes)) return true;
    }
    const Json* parts = find(whole, "allOf");
    return parts != nullptr && std::ranges::any_of(elements_of(*parts), excludes);
  }

  const SchemaDocument& document_;
};

}  // namespace

void check_keywords(const SchemaDocument& document) {
  check_schema(document, document.root(), false);
}

Types types_implied(const Json& schema) {
  Types types = 0;
  for (const auto& member : members_of(schema)) types |= find_keyword(member.first)->about;
  return types;
}

void check_one_of(const SchemaDocument& document, const Json& schema) {
  const Prover prover(document);
  const Prover::Known known = {
      .types = prover.types_of(schema),
      .tag = document.find(document.find(&schema, "discriminator"), "propertyName")};
  const Json& branches = *document.find(&schema, "oneOf");
  const Json::array_t& list = elements_of(branches);
  for (size_t i = 0; i < list.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      document.effort().spend(4);
      if (prover.exclusive(list[j], list[i], known) || prover.exclusive(list[i], list[j], known))
        continue;
      document.refuse(branches,
                      "is supported only where no value can fit two branches, and one may fit " +
                          std::to_string(j) + " and " + std::to_string(i) + "; use anyOf");
    }
  }
}

}  // namespace shears::schema
