// What several schemas together ask of one value.
#pragma once

#include <string_view>
#include <vector>

#include "tools/support/schema/decimal.h"
#include "tools/support/schema/document.h"
#include "tools/support/schema/grammar.h"

namespace shears::schema {

Decimal decimal_of(const Json& number);

// The schemas that all apply to a value. With none, any value fits.
class Demands {
 public:
  explicit Demands(const SchemaDocument& document) : document_(&document) {}

  // Adds `schema` unless it is null, and all that it brings in by $ref and allOf.
  void add(const Json* schema);

  const std::vector<const Json*>& schemas() const { return schemas_; }
  // The value of `keyword` in each schema that has it.
  std::vector<const Json*> all(std::string_view keyword) const;

  Types types() const;
  // Where no type is named, only those that the keywords are about, if they are about any.
  Types natural_types() const;
  Range range() const;
  // A greater `max` than an automaton can count is lowered to that.
  Length length(std::string_view min_keyword, std::string_view max_keyword) const;

  size_t prefix_size() const;
  Demands of_item(size_t index) const;

  // Those that are described, in their order, and then any others that are required.
  std::vector<std::string_view> property_names() const;
  // The properties that must be written, which include a discriminator.
  std::vector<std::string_view> required_names() const;
  Demands of_property(std::string_view name) const;
  Demands of_other_properties() const;

 private:
  void add_name(std::vector<std::string_view>& names, std::string_view name) const;

  const SchemaDocument* document_;
  std::vector<const Json*> schemas_;
};

}  // namespace shears::schema
