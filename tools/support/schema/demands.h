// All that a schema asks of one value, gathered from the schemas that apply to it.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tools/support/schema/document.h"
#include "tools/support/schema/languages.h"
#include "tools/support/schema/numbers.h"

namespace shears::schema {

using Names = std::vector<std::string_view>;

bool lists(const Names& names, std::string_view name);
Decimal decimal_of(const Json& number);

// A demand that can be met in several ways.
struct Decision {
  enum class Kind : uint8_t {
    any_of,      // `json` is the list.
    one_of,      // `json` is the schema that has the list.
    lack,        // An object lacks one of the properties that the schema `json` requires.
    dependency,  // An object lacks `name`, or meets `json`: a schema, or a list of names.
  };

  Kind kind;
  const Json* json;
  std::string_view name{};
};

// With no schemas, any value fits.
class Demands {
 public:
  explicit Demands(const SchemaDocument& document) : document_(&document) {}

  // Adds `schema` unless it is null, and all that it brings in by $ref and allOf.
  void add(const Json* schema);
  void add(const Decision& choice);
  void keep_types(Types types) { types_ &= types; }
  void require(std::string_view name) { add_name(required_, name); }
  void forbid(std::string_view name) { add_name(forbidden_, name); }
  // A copy, for one way of a choice.
  Demands fork() const;

  const std::vector<const Json*>& schemas() const { return schemas_; }
  // The functions below leave these out.
  const std::vector<Decision>& choices() const { return choices_; }
  // The value of `keyword` in each schema that has it.
  std::vector<const Json*> all(std::string_view keyword) const;

  Types types() const { return types_; }
  // Where no type is named, only those that the keywords are about, if they are about any.
  Types natural_types() const;

  Range range() const;
  Multiples multiples() const;
  // A greater `max` than an automaton can count is lowered to that.
  Length length(std::string_view min_keyword, std::string_view max_keyword) const;
  Strings strings(Languages& languages) const;

  size_t prefix_size() const;
  Demands of_item(size_t index) const;

  // Those that are described, in their order, and then any others that are required.
  Names property_names() const;
  // The properties that must be written, which include a discriminator.
  Names required_names() const;
  const Names& forbidden_names() const { return forbidden_; }
  // Those of patternProperties.
  Names name_patterns() const;
  Demands of_names() const;
  Demands of_property(std::string_view name, Languages& languages) const;
  // For a name that is not described, and has `pattern` as its only match, or else has none.
  Demands of_other_properties(std::optional<std::string_view> pattern) const;

 private:
  void add_choices(const Json& schema);
  void add_name(Names& names, std::string_view name) const;
  const Json* prefix_of(const Json& schema) const;

  const SchemaDocument* document_;
  std::vector<const Json*> schemas_;
  std::vector<Decision> choices_;
  Types types_ = kAnyType;
  Names required_;  // By a choice that was made.
  Names forbidden_;
};

}  // namespace shears::schema
