#include "tools/support/schema/demands.h"

#include <algorithm>

#include "tools/support/schema/keywords.h"

namespace shears::schema {

Decimal decimal_of(const Json& number) {
  return number.is_number_float() ? Decimal::of(number.get<double>())
                                  : Decimal::parse(number.dump());
}

void Demands::add(const Json* schema) {
  if (schema == nullptr) return;
  if (schemas_.size() == limits::kSchemasAtOnce) {
    document_->refuse_schema(*schema, "is reached through a circle of $ref, or through more than " +
                                          std::to_string(limits::kSchemasAtOnce) + " schemas");
  }
  document_->effort().spend(16);
  schemas_.push_back(schema);
  if (const Json* reference = document_->find(schema, "$ref")) add(&document_->resolve(*reference));
  if (const Json* parts = document_->find(schema, "allOf")) {
    for (const Json& part : elements_of(*parts)) add(&part);
  }
}

std::vector<const Json*> Demands::all(std::string_view keyword) const {
  std::vector<const Json*> values;
  for (const Json* schema : schemas_) {
    if (const Json* value = document_->find(schema, keyword)) values.push_back(value);
  }
  return values;
}

Types Demands::types() const {
  Types types = kAnyType;
  for (const Json* schema : schemas_) {
    if (schema->is_boolean() && !schema->get<bool>()) return 0;
  }
  for (const Json* names : all("type")) types &= types_named(*names);
  return types;
}

Types Demands::natural_types() const {
  if (const Types named = types(); named != kAnyType || !all("type").empty()) return named;
  Types implied = 0;
  for (const Json* schema : schemas_) {
    document_->effort().spend(32 * schema->size());
    if (schema->is_object()) implied |= types_implied(*schema);
  }
  return implied == 0 ? kAnyType : implied;
}

Range Demands::range() const {
  const auto bound = [this](const Json* number, bool exclusive) {
    document_->effort().spend(number->is_number_float() ? 2048 : 64);
    return Bound{decimal_of(*number), exclusive};
  };
  Range range;
  for (const Json* number : all("minimum")) range.raise_low(bound(number, false));
  for (const Json* number : all("exclusiveMinimum")) range.raise_low(bound(number, true));
  for (const Json* number : all("maximum")) range.lower_high(bound(number, false));
  for (const Json* number : all("exclusiveMaximum")) range.lower_high(bound(number, true));
  return range;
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

size_t Demands::prefix_size() const {
  size_t size = 0;
  for (const Json* prefix : all("prefixItems")) size = std::max(size, prefix->size());
  return size;
}

Demands Demands::of_item(size_t index) const {
  Demands item(*document_);
  for (const Json* schema : schemas_) {
    const Json* prefix = document_->find(schema, "prefixItems");
    const bool in_prefix = prefix != nullptr && index < prefix->size();
    item.add(in_prefix ? &elements_of(*prefix)[index] : document_->find(schema, "items"));
  }
  return item;
}

void Demands::add_name(std::vector<std::string_view>& names, std::string_view name) const {
  document_->effort().spend(1 + names.size() + name.size());
  if (std::ranges::find(names, name) == names.end()) names.push_back(name);
}

std::vector<std::string_view> Demands::property_names() const {
  std::vector<std::string_view> names;
  for (const Json* properties : all("properties")) {
    for (const auto& property : members_of(*properties)) add_name(names, property.first);
  }
  for (const std::string_view name : required_names()) add_name(names, name);
  return names;
}

std::vector<std::string_view> Demands::required_names() const {
  std::vector<std::string_view> names;
  for (const Json* required : all("required")) {
    for (const Json& name : elements_of(*required)) add_name(names, text_of(name));
  }
  for (const Json* discriminator : all("discriminator")) {
    add_name(names, text_of(*document_->find(discriminator, "propertyName")));
  }
  return names;
}

Demands Demands::of_property(std::string_view name) const {
  Demands property(*document_);
  for (const Json* schema : schemas_) {
    const Json* described = document_->find(document_->find(schema, "properties"), name);
    property.add(described != nullptr ? described
                                      : document_->find(schema, "additionalProperties"));
  }
  return property;
}

Demands Demands::of_other_properties() const {
  Demands property(*document_);
  for (const Json* schema : all("additionalProperties")) property.add(schema);
  return property;
}

}  // namespace shears::schema
