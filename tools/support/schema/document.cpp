#include "tools/support/schema/document.h"

#include <array>
#include <cmath>

namespace shears::schema {
namespace {

struct TypeName {
  std::string_view name;
  Types types;
};

constexpr std::array<TypeName, 7> kTypeNames = {{{"null", kNull},
                                                 {"boolean", kBoolean},
                                                 {"integer", kInteger},
                                                 {"number", kNumber},
                                                 {"string", kString},
                                                 {"array", kArray},
                                                 {"object", kObject}}};

Types type_named(const Json& name) {
  for (const TypeName& type : kTypeNames) {
    if (name.is_string() && text_of(name) == type.name) return type.types;
  }
  return 0;
}

// A name as a part of a JSON pointer, fit to be printed.
std::string escaped(std::string_view name) {
  std::string part;
  for (const char c : name) {
    if (c == '~' || c == '/') part += '~';
    part += c == '~' ? '0' : c == '/' ? '1' : c;
  }
  return Printable(part).c_str();
}

// Only a refusal needs a pointer, so it is searched for then. False if `sought` is not in `json`.
bool find_pointer(const Json& json, const Json& sought, std::string& pointer) {
  if (&json == &sought) return true;
  if (!json.is_structured()) return false;
  size_t index = 0;
  for (auto child = json.begin(); child != json.end(); ++child, ++index) {
    if (!find_pointer(*child, sought, pointer)) continue;
    pointer.insert(0, "/" + (json.is_object() ? escaped(child.key()) : std::to_string(index)));
    return true;
  }
  return false;
}

std::string pointer_to(const Json& root, const Json& sought) {
  std::string pointer;
  find_pointer(root, sought, pointer);
  return "#" + pointer;
}

}  // namespace

Types type_of(const Json& value) {
  if (value.is_number_float() && std::trunc(value.get<double>()) != value.get<double>()) {
    return kFraction;
  }
  if (value.is_number()) return kInteger;
  if (value.is_string()) return kString;
  if (value.is_structured()) return value.is_array() ? kArray : kObject;
  return value.is_null() ? kNull : kBoolean;
}

Types types_named(const Json& names) {
  if (!names.is_array()) return type_named(names);
  if (names.size() > kTypeNames.size()) return 0;
  Types types = 0;
  for (const Json& name : elements_of(names)) {
    const Types type = type_named(name);
    if (type == 0) return 0;
    types |= type;
  }
  return types;
}

const Json* SchemaDocument::find(const Json* object, std::string_view name) const {
  if (object == nullptr || !object->is_object()) return nullptr;
  effort_.spend(1 + object->size() / 2 + name.size() / 16);
  for (const auto& [key, value] : members_of(*object)) {
    if (key == name) return &value;
  }
  return nullptr;
}

std::span<const Json> SchemaDocument::required_by(const Json& schema) const {
  const Json* names = find(&schema, "required");
  if (names == nullptr || !names->is_array()) return {};
  effort_.spend(names->size());
  return elements_of(*names);
}

Types SchemaDocument::declared_types(const Json& schema) const {
  if (schema.is_boolean()) return schema.get<bool>() ? kAnyType : 0;
  const Json* names = find(&schema, "type");
  if (names == nullptr) return kAnyType;
  return types_named(*names) | (is_true(find(&schema, "nullable")) ? kNull : 0);
}

void SchemaDocument::refuse(const Json& value, const std::string& fault) const {
  const std::string pointer = pointer_to(root_, value);
  const std::string keyword = pointer.substr(pointer.rfind('/') + 1);
  throw Failure(source_ + ": \"" + keyword + "\" at " + pointer + " " + fault);
}

void SchemaDocument::refuse_schema(const Json& schema, const std::string& fault) const {
  throw Failure(source_ + ": the schema at " + pointer_to(root_, schema) + " " + fault);
}

}  // namespace shears::schema
