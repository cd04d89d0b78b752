#include "tools/support/schema/demands.h"

#include <algorithm>

#include "tools/support/program/limits.h"
#include "tools/support/schema/formats.h"
#include "tools/support/schema/keywords.h"

namespace shears::schema {

bool lists(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

Decimal decimal_of(const Json& number) {
  return number.is_number_float() ? Decimal::of(number.get<double>())
                                  : Decimal::parse(dump_json(number));
}

void Demands::add(const Json* schema) {
  if (schema == nullptr) return;
  if (schemas_.size() == limits::kSchemasAtOnce) {
    document_->refuse_schema(*schema, "is reached through a cycle of $ref, or through more than " +
                                          std::to_string(limits::kSchemasAtOnce) + " schemas");
  }
  document_->effort().spend(16);
  schemas_.push_back(schema);
  types_ &= document_->declared_types(*schema);
  add_choices(*schema);
  if (const Json* reference = document_->find(schema, "$ref")) add(&document_->resolve(*reference));
  if (const Json* parts = document_->find(schema, "allOf")) {
    for (const Json& part : elements_of(*parts)) add(&part);
  }
}

void Demands::add_choices(const Json& schema) {
  if (const Json* list = document_->find(&schema, "anyOf")) add({Decision::Kind::any_of, list});
  if (document_->find(&schema, "oneOf") != nullptr) add({Decision::Kind::one_of, &schema});
  if (const Json* negated = document_->find(&schema, "not")) {
    const bool by_names = !document_->required_by(*negated).empty();
    types_ &= by_names ? kObject : ~document_->declared_types(*negated);
    if (by_names) add({Decision::Kind::lack, negated});
  }
  for (const std::string_view keyword : {"dependencies", "dependentRequired", "dependentSchemas"}) {
    const Json* dependencies = document_->find(&schema, keyword);
    if (dependencies == nullptr) continue;
    for (const auto& [name, needed] : members_of(*dependencies)) {
      add({Decision::Kind::dependency, &needed, name});
    }
  }
}

void Demands::add(const Decision& choice) {
  if (choices_.size() == limits::kSchemasAtOnce) {
    document_->refuse_schema(*choice.json,
                             "is reached through a cycle of $ref, or through more than " +
                                 std::to_string(limits::kSchemasAtOnce) + " choices");
  }
  document_->effort().spend(sizeof choice);
  choices_.push_back(choice);
}

Demands Demands::fork() const {
  document_->effort().spend(16 + schemas_.size() + choices_.size() + required_.size() +
                            forbidden_.size());
  return *this;
}

std::vector<const Json*> Demands::all(std::string_view keyword) const {
  std::vector<const Json*> values;
  for (const Json* schema : schemas_) {
    if (const Json* value = document_->find(schema, keyword)) values.push_back(value);
  }
  return values;
}

Types Demands::natural_types() const {
  if (!all("type").empty()) return types_;
  Types implied = 0;
  for (const Json* schema : schemas_) {
    document_->effort().spend(32 * schema->size());
    if (schema->is_object()) implied |= types_implied(*schema);
  }
  return (types_ & implied) == 0 ? types_ : types_ & implied;
}

Range Demands::range() const {
  const auto bound = [this](const Json* number, bool exclusive) {
    document_->effort().spend(number->is_number_float() ? 2048 : 64);
    return Bound{decimal_of(*number), exclusive};
  };
  Range range;
  for (const Json* schema : schemas_) {
    // Up to draft 4, these two are flags for the other two.
    const Json* above = document_->find(schema, "exclusiveMinimum");
    const Json* under = document_->find(schema, "exclusiveMaximum");
    if (above != nullptr && above->is_number()) range.raise_low(bound(above, true));
    if (under != nullptr && under->is_number()) range.lower_high(bound(under, true));
    if (const Json* min = document_->find(schema, "minimum"))
      range.raise_low(bound(min, is_true(above)));
    if (const Json* max = document_->find(schema, "maximum"))
      range.lower_high(bound(max, is_true(under)));
  }
  for (const Json* name : all("format")) {
    const Format* format = find_format(text_of(*name));
    document_->effort().spend(64);
    if (format == nullptr || format->minimum.empty()) continue;
    range.raise_low({Decimal::parse(format->minimum)});
    range.lower_high({Decimal::parse(format->maximum)});
  }
  return range;
}

Multiples Demands::multiples() const {
  Multiples multiples;
  for (const std::string_view keyword : {"multipleOf", "divisibleBy"}) {
    for (const Json* step : all(keyword)) {
      document_->effort().spend(step->is_number_float() ? 2048 : 64);
      if (!multiples.narrow(decimal_of(*step))) document_->refuse(*step, "has too many digits");
    }
  }
  return multiples;
}

Length Demands::length(std::string_view min_keyword, std::string_view max_keyword) const {
  const auto count = [](const Json* number) {
    return static_cast<size_t>(std::min<double>(number->get<double>(), limits::kAutomatonCount));
  };
  Length length;
  for (const Json* min : all(min_keyword)) length.min = std::max(length.min, count(min));
  for (const Json* max : all(max_keyword)) length.max = std::min(length.max, count(max));
  return length;
}

Strings Demands::strings(Languages& languages) const {
  Strings strings = {.length = length("minLength", "maxLength")};
  for (const Json* name : all("format")) {
    const Format* format = find_format(text_of(*name));
    document_->effort().spend(64);
    if (format == nullptr || format->pattern.empty()) continue;
    strings = languages.both(strings, languages.narrow(format->pattern));
    strings.length.max = std::min(strings.length.max, format->max_length);
  }
  for (const Json* pattern : all("pattern")) {
    strings = languages.both(strings, languages.narrow(text_of(*pattern), strings.length.max));
  }
  return strings;
}

// Before draft 2020-12 it was an array in `items`, and `additionalItems` was for the rest.
const Json* Demands::prefix_of(const Json& schema) const {
  const Json* items = document_->find(&schema, "items");
  return items != nullptr && items->is_array() ? items : document_->find(&schema, "prefixItems");
}

size_t Demands::prefix_size() const {
  size_t size = 0;
  for (const Json* schema : schemas_) {
    if (const Json* prefix = prefix_of(*schema)) size = std::max(size, prefix->size());
  }
  return size;
}

Demands Demands::of_item(size_t index) const {
  Demands item(*document_);
  for (const Json* schema : schemas_) {
    const Json* prefix = prefix_of(*schema);
    const Json* rest = document_->find(schema, "items");
    if (rest != nullptr && rest == prefix) rest = document_->find(schema, "additionalItems");
    item.add(prefix != nullptr && index < prefix->size() ? &elements_of(*prefix)[index] : rest);
  }
  return item;
}

Names Demands::property_names() const {
  Names names;
  for (const Json* properties : all("properties")) {
    for (const auto& property : members_of(*properties)) add_name(names, property.first);
  }
  for (const std::string_view name : required_names()) add_name(names, name);
  return names;
}

Names Demands::required_names() const {
  Names names;
  for (const Json* schema : schemas_) {
    for (const Json& name : document_->required_by(*schema)) add_name(names, text_of(name));
  }
  for (const Json* properties : all("properties")) {
    for (const auto& [name, property] : members_of(*properties)) {
      if (is_true(document_->find(&property, "required"))) add_name(names, name);  // Draft 3.
    }
  }
  for (const Json* discriminator : all("discriminator")) {
    add_name(names, text_of(*document_->find(discriminator, "propertyName")));
  }
  for (const std::string_view name : required_) add_name(names, name);
  return names;
}

Names Demands::name_patterns() const {
  Names patterns;
  for (const Json* matched : all("patternProperties")) {
    for (const auto& member : members_of(*matched)) add_name(patterns, member.first);
  }
  return patterns;
}

Demands Demands::of_names() const {
  Demands names(*document_);
  for (const Json* schema : all("propertyNames")) names.add(schema);
  return names;
}

// Where validators differ on whether a pattern matches, the value must fit both ways.
Demands Demands::of_property(std::string_view name, Languages& languages) const {
  Demands property(*document_);
  for (const Json* schema : schemas_) {
    const Json* described = document_->find(document_->find(schema, "properties"), name);
    property.add(described);
    bool is_additional = described == nullptr;
    if (const Json* matched = document_->find(schema, "patternProperties")) {
      for (const auto& [pattern, inner] : members_of(*matched)) {
        if (languages.has(languages.wide(pattern), name)) property.add(&inner);
        if (languages.has(languages.narrow(pattern), name)) is_additional = false;
      }
    }
    if (is_additional) property.add(document_->find(schema, "additionalProperties"));
  }
  return property;
}

Demands Demands::of_other_properties(std::optional<std::string_view> pattern) const {
  Demands property(*document_);
  for (const Json* schema : schemas_) {
    const Json* matched =
        pattern ? document_->find(document_->find(schema, "patternProperties"), *pattern) : nullptr;
    property.add(matched != nullptr ? matched : document_->find(schema, "additionalProperties"));
  }
  return property;
}

void Demands::add_name(Names& names, std::string_view name) const {
  document_->effort().spend(1 + names.size() + name.size());
  if (!lists(names, name)) names.push_back(name);
}

}  // namespace shears::schema
