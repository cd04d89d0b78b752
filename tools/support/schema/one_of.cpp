#include "tools/support/schema/one_of.h"

#include <algorithm>
#include <span>

namespace shears::schema {
namespace {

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
