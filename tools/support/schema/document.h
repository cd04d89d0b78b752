// A schema as JSON: its keywords, its references, and messages that say where a fault is.
#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <string_view>

#include "tools/support/files/json.h"
#include "tools/support/schema/grammar.h"

namespace shears::schema {

using Json = nlohmann::ordered_json;

// A set of JSON's types. A number is an integer or a fraction.
using Types = unsigned;
inline constexpr Types kNull = 1;
inline constexpr Types kBoolean = 2;
inline constexpr Types kInteger = 4;
inline constexpr Types kFraction = 8;
inline constexpr Types kString = 16;
inline constexpr Types kArray = 32;
inline constexpr Types kObject = 64;
inline constexpr Types kNumber = kInteger | kFraction;
inline constexpr Types kAnyType = 127;

Types type_of(const Json& value);
// Those that the value of a `type` keyword names, or none if that value is wrong.
Types types_named(const Json& names);

inline bool is_true(const Json* value) {
  return value != nullptr && value->is_boolean() && value->get<bool>();
}
inline const std::string& text_of(const Json& string) {
  return string.get_ref<const std::string&>();
}
inline const Json::array_t& elements_of(const Json& array) {
  return array.get_ref<const Json::array_t&>();
}
inline const Json::object_t& members_of(const Json& object) {
  return object.get_ref<const Json::object_t&>();
}

class SchemaDocument {
 public:
  // All three must outlive it.
  SchemaDocument(const Json& root, const std::string& source, Effort& effort)
      : root_(root), source_(source), effort_(effort) {}

  const Json& root() const { return root_; }
  const std::string& source() const { return source_; }
  Effort& effort() const { return effort_; }

  // Null if `object` is null, is no object, or has no such member.
  const Json* find(const Json* object, std::string_view name) const;
  // The names in the `required` of `schema`. The `"required": true` of draft 3 has none.
  std::span<const Json> required_by(const Json& schema) const;
  // Those that the `type` and the `nullable` of `schema` allow.
  Types declared_types(const Json& schema) const;

  // The schema that the value of a $ref names, once check_keywords() has linked them.
  const Json& resolve(const Json& reference) const { return *targets_.at(&reference); }
  void link(const Json& reference, const Json& target) { targets_[&reference] = &target; }

  // Throws "SOURCE: KEYWORD at POINTER FAULT". `value` is that of the keyword.
  [[noreturn]] void refuse(const Json& value, const std::string& fault) const;
  // Throws "SOURCE: the schema at POINTER FAULT".
  [[noreturn]] void refuse_schema(const Json& schema, const std::string& fault) const;

 private:
  const Json& root_;
  const std::string& source_;
  Effort& effort_;
  std::map<const Json*, const Json*> targets_;
};

}  // namespace shears::schema
