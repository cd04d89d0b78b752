#include "tools/support/schema/one_of.h"

#include <algorithm>
#include <span>

#include "tools/support/schema/demands.h"
#include "tools/support/schema/keywords.h"

namespace shears::schema {
namespace {

constexpr size_t kMaxSteps = 8;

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
    Types types = 0;
    for (const Json& constant : constants_of(schema)) types |= type_of(constant);
    return (types == 0 ? kAnyType : types) & document_.declared_types(schema);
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

  bool is_required(const Json& schema, const std::string& name) const {
    document_.effort().spend(name.size() / 16);
    return std::ranges::any_of(document_.required_by(schema),
                               [&](const Json& listed) { return text_of(listed) == name; });
  }

  bool a_property_differs(const Json& a, const Json& b, const Known& known) const {
    const Json* properties = find(a, "properties");
    if (properties == nullptr) return false;
    for (const auto& [name, ours] : members_of(*properties)) {
      const Json* theirs = document_.find(find(b, "properties"), name);
      if (theirs == nullptr && find(b, "patternProperties") == nullptr) {
        theirs = find(b, "additionalProperties");
      }
      if (theirs == nullptr) continue;
      const bool present = (known.tag != nullptr && text_of(*known.tag) == name) ||
                           is_required(a, name) || is_required(b, name);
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

// Up to draft 7 the keywords beside a $ref do not count, so a value cannot be said to fail them.
const Json& behind_references(const SchemaDocument& document, const Json& schema) {
  const Json* target = &schema;
  for (size_t step = 0; step < limits::kSchemasAtOnce; ++step) {
    const Json* reference = document.find(target, "$ref");
    if (reference == nullptr) break;
    target = &document.resolve(*reference);
  }
  return *target;
}

// Whether an object of `ours` can lack a property that `rival` requires. If the rival asks for
// nothing else, that is the only way to fail it, so it is right to try even where it cannot.
bool can_fail(const SchemaDocument& document, const Demands& ours, const Json& rival) {
  const std::span<const Json> names = document.required_by(rival);
  const std::vector<std::string_view> kept = ours.required_names();
  document.effort().spend(32 * rival.size() + names.size() * kept.size());
  if (!names.empty() && asks_only(rival, "required")) return true;
  return std::ranges::any_of(names, [&](const Json& name) { return !lists(kept, text_of(name)); });
}

}  // namespace

std::vector<Separation> separate_branches(const SchemaDocument& document, const Json& schema) {
  const Prover prover(document);
  const Types types = prover.types_of(schema);
  const Json* tag = document.find(document.find(&schema, "discriminator"), "propertyName");
  const auto exclusive = [&](const Json& a, const Json& b, Types among) {
    return prover.exclusive(a, b, {among, tag}) || prover.exclusive(b, a, {among, tag});
  };
  const Json& branches = *document.find(&schema, "oneOf");
  const Json::array_t& list = elements_of(branches);
  std::vector<Separation> separations(list.size());

  const auto separate = [&](size_t branch, size_t other) {
    Demands ours(document);
    ours.add(&list[branch]);
    if ((ours.natural_types() & types) != kObject) return false;
    separations[branch].types = kObject;
    if (exclusive(list[branch], list[other], kObject)) return true;
    separations[branch].rivals.push_back(&behind_references(document, list[other]));
    return can_fail(document, ours, *separations[branch].rivals.back());
  };
  for (size_t i = 0; i < list.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      document.effort().spend(4);
      if (exclusive(list[j], list[i], types) || (separate(i, j) && separate(j, i))) continue;
      document.refuse(branches,
                      "is supported only where no value can fit two branches, and a value may fit "
                      "both branches " +
                          std::to_string(j) + " and " + std::to_string(i) + "; use anyOf");
    }
  }
  return separations;
}

}  // namespace shears::schema
