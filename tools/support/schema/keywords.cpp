#include "tools/support/schema/keywords.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>

#include "tools/support/schema/formats.h"
#include "tools/support/schema/pattern.h"
#include "tools/support/schema/references.h"

namespace shears::schema {
namespace {

// What a keyword's value must be.
enum class Form : uint8_t {
  annotation,  // Anything: it asks nothing of a value.
  unsupported,
  schema,
  schema_list,
  schema_or_list,
  schema_map,
  pattern_map,
  dependencies,
  negation,
  reference,
  types,
  value,
  value_list,
  required,
  boolean,
  number,
  exclusive,
  step,
  min,
  max,
  pattern,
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
    {"nullable", Form::boolean},
    {"enum", Form::value_list},
    {"const", Form::value},
    {"anyOf", Form::schema_list},
    {"oneOf", Form::schema_list},
    {"allOf", Form::schema_list},
    {"not", Form::negation},
    {"discriminator", Form::discriminator},
    {"$ref", Form::reference},
    {"$defs", Form::schema_map},
    {"definitions", Form::schema_map},
    {"properties", Form::schema_map, kObject},
    {"required", Form::required, kObject},
    {"additionalProperties", Form::schema, kObject},
    {"patternProperties", Form::pattern_map, kObject},
    {"propertyNames", Form::schema, kObject},
    {"minProperties", Form::min, kObject},
    {"maxProperties", Form::max, kObject},
    {"dependencies", Form::dependencies, kObject},
    {"dependentRequired", Form::dependencies, kObject},
    {"dependentSchemas", Form::dependencies, kObject},
    {"items", Form::schema_or_list, kArray},
    {"additionalItems", Form::schema, kArray},
    {"prefixItems", Form::schema_list, kArray},
    {"minItems", Form::min, kArray},
    {"maxItems", Form::max, kArray},
    {"uniqueItems", Form::only_false, kArray},
    {"minLength", Form::min, kString},
    {"maxLength", Form::max, kString},
    {"pattern", Form::pattern, kString},
    {"format", Form::format},
    {"minimum", Form::number, kNumber},
    {"maximum", Form::number, kNumber},
    {"exclusiveMinimum", Form::exclusive, kNumber},
    {"exclusiveMaximum", Form::exclusive, kNumber},
    {"multipleOf", Form::step, kNumber},
    {"divisibleBy", Form::step, kNumber},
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
    {"id", Form::annotation},
    {"$anchor", Form::annotation},
    {"$dynamicAnchor", Form::annotation},
    {"$recursiveAnchor", Form::annotation},
    {"$vocabulary", Form::annotation},
    {"contentEncoding", Form::annotation},
    {"contentMediaType", Form::annotation},
    {"contentSchema", Form::annotation},
    // With these, the table has every keyword that constrains a value in any draft from 3 on.
    {"if", Form::unsupported},
    {"then", Form::unsupported},
    {"else", Form::unsupported},
    {"contains", Form::unsupported},
    {"minContains", Form::unsupported},
    {"maxContains", Form::unsupported},
    {"unevaluatedItems", Form::unsupported},
    {"unevaluatedProperties", Form::unsupported},
    {"$dynamicRef", Form::unsupported},
    {"$recursiveRef", Form::unsupported},
    {"extends", Form::unsupported},
    {"disallow", Form::unsupported},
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
    case Form::negation:
      return unless(value.is_object() || value.is_boolean(), "one schema");
    case Form::schema_list:
      return unless(value.is_array() && !value.empty(), "an array of schemas");
    case Form::schema_or_list:
      return unless(value.is_structured() || value.is_boolean(), "a schema, or an array of them");
    case Form::schema_map:
    case Form::pattern_map:
      return unless(value.is_object(), "an object of schemas");
    case Form::dependencies:
      return unless(value.is_object(), "an object of schemas or of arrays of names");
    case Form::reference:
    case Form::pattern:
    case Form::format:
      return unless(value.is_string(), "a string");
    case Form::types:
      return unless(types_named(value) != 0,
                    "object, array, string, number, integer, boolean or null, or a list of them");
    case Form::value_list:
      if (!value.is_array()) return "an array";
      [[fallthrough]];
    case Form::value:
      return unless(is_exact(value), "no number beyond 64 bits");
    case Form::required:
      return unless(is_name_list(value) || value.is_boolean(), "an array of names");
    case Form::boolean:
      return unless(value.is_boolean(), "true or false");
    case Form::number:
      return unless(value.is_number(), "a number");
    case Form::exclusive:
      return unless(value.is_number() || value.is_boolean(), "a number");
    case Form::step:
      return unless(value.is_number() && value.get<double>() > 0, "a number above 0");
    case Form::min:
      return unless(is_count(value) && value.get<double>() <= limits::kAutomatonCount,
                    "a whole number from 0 to 65535");
    case Form::max:
      return unless(is_count(value), "a whole number of at least 0");
    case Form::only_false:
      return unless(value.is_boolean() && !value.get<bool>(), "false");
    default:
      return nullptr;
  }
}

// Names for a warning, each once.
class IgnoredNames {
 public:
  void add(const std::string& name) {
    constexpr size_t kShown = 8;
    const std::string quoted = '"' + std::string(Printable(name).c_str()) + '"';
    if (count_ > kShown || list_.find(quoted) != std::string::npos) return;
    list_ += ++count_ > kShown ? " and others" : (list_.empty() ? "" : ", ") + quoted;
  }

  void report(const std::string& opening, std::vector<std::string>& warnings) const {
    if (count_ > 0) warnings.push_back(opening + list_);
  }

 private:
  size_t count_ = 0;
  std::string list_;
};

class KeywordChecker {
 public:
  explicit KeywordChecker(SchemaDocument& document) : document_(document), references_(document) {}

  std::vector<std::string> check_all() {
    check_schema(document_.root(), references_.top());
    // A reference may lead under an unknown keyword, to schemas with references of their own.
    for (size_t linked = 0; linked < found_.size();) {
      const auto [reference, scope] = found_[linked++];
      const References::Target target = references_.find(*reference, scope);
      document_.link(*reference, *target.schema);
      check_schema(*target.schema, target.scope);
    }
    std::vector<std::string> warnings;
    keywords_.report(document_.source() + ": unknown keywords are ignored: ", warnings);
    formats_.report(document_.source() + ": unknown formats are ignored: ", warnings);
    return warnings;
  }

 private:
  void check_schema(const Json& schema, References::Scope outer) {
    if (schema.is_boolean() || !checked_.insert(&schema).second) return;
    if (!schema.is_object()) document_.refuse_schema(schema, "is not an object, true or false");
    document_.effort().spend(64);
    const auto scope = references_.enter(schema, outer);
    for (const auto& [name, value] : members_of(schema)) {
      if (const Keyword* keyword = find_keyword(name)) {
        check_value(keyword->form, value, schema);
        check_inside(keyword->form, value, scope);
      } else {
        keywords_.add(name);
      }
    }
  }

  void check_value(Form form, const Json& value, const Json& schema) {
    if (form == Form::unsupported) document_.refuse(value, "is not supported");
    if (const char* expected = expectation_unmet(form, value)) {
      document_.refuse(value, std::string("is ") + Printable(dump_json(value)).c_str() +
                                  "; expected " + expected);
    }
    if (form == Form::discriminator) {
      const Json* name = document_.find(&value, "propertyName");
      if (name == nullptr || !name->is_string()) document_.refuse(value, "has no propertyName");
    }
    if (form == Form::schema_or_list && value.is_array() &&
        document_.find(&schema, "prefixItems") != nullptr) {
      document_.refuse(value, "is an array beside prefixItems; expected one schema");
    }
    if (form == Form::format && find_format(text_of(value)) == nullptr)
      formats_.add(text_of(value));
    if (form == Form::pattern) check_pattern(text_of(value), value);
    if (form == Form::pattern_map) {
      for (const auto& member : members_of(value)) check_pattern(member.first, value);
    }
  }

  void check_inside(Form form, const Json& value, References::Scope scope) {
    if (form == Form::schema_or_list) form = value.is_array() ? Form::schema_list : Form::schema;
    if (form == Form::reference) found_.emplace_back(&value, scope);
    if (form == Form::schema || form == Form::negation) check_schema(value, scope);
    if (form == Form::negation) check_negation(value);
    if (form == Form::schema_list || form == Form::schema_map || form == Form::pattern_map ||
        form == Form::dependencies) {
      for (const Json& inner : value) {
        if (form != Form::dependencies || !is_name_list(inner)) check_schema(inner, scope);
      }
    }
  }

  void check_pattern(const std::string& pattern, const Json& value) {
    if (!patterns_.insert(pattern).second) return;
    try {
      parse_pattern(pattern, document_.effort());
    } catch (const PatternFault& fault) {
      document_.refuse(value, std::string("is not supported: it has ") + fault.what());
    }
  }

  // Numbers that are not whole cannot be written alone.
  void check_negation(const Json& negated) const {
    if (!document_.required_by(negated).empty() && asks_only(negated, "required")) return;
    if (asks_only(negated, "type") && (document_.declared_types(negated) & kNumber) != kInteger)
      return;
    document_.refuse(negated, "is supported only with {}, required, or a type other than integer");
  }

  SchemaDocument& document_;
  References references_;
  std::set<const Json*> checked_;
  std::set<std::string_view> patterns_;
  std::vector<std::pair<const Json*, References::Scope>> found_;  // The values of $ref.
  IgnoredNames keywords_;
  IgnoredNames formats_;
};

}  // namespace

std::vector<std::string> check_keywords(SchemaDocument& document) {
  return KeywordChecker(document).check_all();
}

bool asks_only(const Json& schema, std::string_view name) {
  if (schema.is_boolean()) return true;
  return std::ranges::all_of(members_of(schema), [name](const auto& member) {
    const Keyword* keyword = find_keyword(member.first);
    return keyword == nullptr || keyword->form == Form::annotation || member.first == name;
  });
}

Types types_implied(const Json& schema) {
  Types types = 0;
  for (const auto& [name, value] : members_of(schema)) {
    const Keyword* keyword = find_keyword(name);
    if (keyword == nullptr || (keyword->form == Form::required && value.is_boolean())) continue;
    const Format* format = keyword->form == Form::format ? find_format(text_of(value)) : nullptr;
    types |= format == nullptr ? keyword->about : format->about;
  }
  return types;
}

}  // namespace shears::schema
