#include "tools/support/schema/translate.h"

#include <algorithm>
#include <map>
#include <utility>

#include "tools/support/files/characters.h"
#include "tools/support/program/limits.h"
#include "tools/support/schema/demands.h"
#include "tools/support/schema/document.h"
#include "tools/support/schema/grammar.h"
#include "tools/support/schema/keywords.h"
#include "tools/support/schema/languages.h"
#include "tools/support/schema/numbers.h"
#include "tools/support/schema/one_of.h"
#include "tools/support/schema/strings.h"
#include "tools/support/schema/values.h"

namespace shears::schema {
namespace {

// Where a value stands.
struct Place {
  size_t depth = 0;             // The arrays and objects around it.
  const Json* fixed = nullptr;  // What it must be, if it is all or part of a const or an enum.

  Place inside(const Json* part = nullptr) const { return {depth + 1, part}; }
};

uint64_t identity(const Json* json) { return reinterpret_cast<uintptr_t>(json); }
std::string as_json(std::string_view name) { return dump_json(Json(std::string(name))); }

// A schema that refers to itself ends at limits::kValueDepth, where no array or object fits.
class Translator {
 public:
  Translator(const SchemaDocument& document, Grammar& grammar, Languages& languages,
             const Notation& notation)
      : document_(document),
        grammar_(grammar),
        languages_(languages),
        notation_(notation),
        built_(grammar.effort()) {}

  // The keywords must have been checked. It throws a Failure if no value fits.
  Node root(Types types) {
    Demands demands(document_);
    demands.add(&document_.root());
    demands.keep_types(types);
    const Node node = value(demands, {});
    if (node != kNever) return node;
    const Json& blamed = unmet_ == nullptr ? document_.root() : *unmet_;
    const bool needs_object = types == kObject && &blamed == &document_.root();
    document_.refuse_schema(blamed,
                            std::string(needs_object ? "allows no object" : "allows no value") +
                                ", within the limits on nesting, digits and formats");
  }

 private:
  Node value(const Demands& demands, Place place) {
    Key key = {place.depth, identity(place.fixed)};
    for (const Json* schema : demands.schemas()) key.push_back(identity(schema));
    const Json* unmet_before = unmet_;
    const Node node = built_.get(key, [&] { return branches(demands, place, 0); });
    if (node != kNever) unmet_ = unmet_before;
    if (node == kNever && unmet_ == nullptr && !demands.schemas().empty())
      unmet_ = demands.schemas()[0];
    return node;
  }

  // Equal choices get the same node, so that the assembler writes them once.
  Node any_of(const Key& nodes) {
    Key key = {Grammar::choice};
    for (const uint64_t node : nodes) key.push_back(node);
    return grammar_.shared(key, [&] {
      Node any = kNever;
      for (const uint64_t node : nodes) any = grammar_.either(any, static_cast<Node>(node));
      return any;
    });
  }

  // Takes each way of each choice. Those before `turn` are made.
  Node branches(const Demands& demands, Place place, size_t turn) {
    if (turn == demands.choices().size()) return constants(demands, place);
    const Decision& choice = demands.choices()[turn];
    Key nodes;
    const auto take = [&](const auto& change) {
      Demands more = demands.fork();
      change(more);
      nodes.push_back(branches(more, place, turn + 1));
    };
    switch (choice.kind) {
      case Decision::Kind::any_of:
        for (const Json& branch : elements_of(*choice.json)) {
          take([&](Demands& more) { more.add(&branch); });
        }
        break;
      case Decision::Kind::one_of:
        for (size_t i = 0; i < separations_of(*choice.json).size(); ++i) {
          take([&](Demands& more) { add_only_branch(more, *choice.json, i); });
        }
        break;
      case Decision::Kind::lack:
        for (const std::string_view name : names_to_lack(demands, *choice.json)) {
          take([&](Demands& more) { more.forbid(name); });
        }
        break;
      case Decision::Kind::dependency:
        take([&](Demands& more) { more.forbid(choice.name); });
        take([&](Demands& more) { add_dependency(more, *choice.json); });
    }
    return any_of(nodes);
  }

  const std::vector<Separation>& separations_of(const Json& schema) {
    std::vector<Separation>& separations = separations_[&schema];
    if (separations.empty()) separations = separate_branches(document_, schema);
    return separations;
  }

  void add_only_branch(Demands& demands, const Json& schema, size_t branch) {
    const Separation& separation = separations_of(schema)[branch];
    demands.add(&elements_of(*document_.find(&schema, "oneOf"))[branch]);
    demands.keep_types(separation.types);
    for (const Json* rival : separation.rivals) demands.add({Decision::Kind::lack, rival});
  }

  static void add_dependency(Demands& demands, const Json& needed) {
    if (!needed.is_array()) return demands.add(&needed);
    for (const Json& name : elements_of(needed)) demands.require(text_of(name));
  }

  // The ways to fail the `required` of `rival`. One is enough if it would not be written anyway.
  Names names_to_lack(const Demands& demands, const Json& rival) const {
    const Names described = demands.property_names();
    const Names required = demands.required_names();
    Names names;
    for (const Json& listed : document_.required_by(rival)) {
      const std::string_view name = text_of(listed);
      grammar_.effort().spend(2 * described.size() + demands.forbidden_names().size());
      if (!lists(described, name) || lists(demands.forbidden_names(), name)) return {name};
      if (!lists(required, name)) names.push_back(name);
    }
    return names;
  }

  // Takes each value of a const or an enum, if there is one.
  Node constants(const Demands& demands, Place place) {
    if (place.fixed != nullptr) return fixed_value(demands, place, nullptr);
    if (const auto all = demands.all("const"); !all.empty()) {
      return fixed_value(demands, {place.depth, all[0]}, nullptr);
    }
    const auto lists = demands.all("enum");
    if (lists.empty()) return free_value(demands, place);
    Key nodes;
    for (const Json& constant : elements_of(*lists[0])) {
      nodes.push_back(fixed_value(demands, {place.depth, &constant}, lists[0]));
    }
    return any_of(nodes);
  }

  Node free_value(const Demands& demands, Place place) {
    const Types types = demands.natural_types();
    const bool may_nest = place.depth < limits::kValueDepth;
    Key nodes;
    if ((types & kNull) != 0) nodes.push_back(literal("null"));
    if ((types & kBoolean) != 0) nodes.push_back(literal("true"));
    if ((types & kBoolean) != 0) nodes.push_back(literal("false"));
    if ((types & kNumber) != 0) nodes.push_back(free_number(demands, (types & kFraction) == 0));
    if ((types & kArray) != 0 && may_nest) nodes.push_back(free_array(demands, place));
    if ((types & kObject) != 0 && may_nest) nodes.push_back(free_object(demands, place));
    if (notation_.is_untyped_at(place.depth)) nodes = {ended_as_a_string(any_of(nodes), place)};
    if ((types & kString) != 0) nodes.push_back(free_string(demands, place));
    return any_of(nodes);
  }

  Node literal(std::string_view json) {
    const Node node = literal_value(grammar_, json);
    const PythonWord* word = std::ranges::find(kPythonWords, json, &PythonWord::json);
    if (notation_.is_json() || word == std::end(kPythonWords)) return node;
    return any_of({node, literal_value(grammar_, word->python)});
  }

  // As a call, it gives way to any string that starts alike.
  Node ended_as_a_string(Node node, Place place) {
    if (!notation_.is_untyped_at(place.depth)) return node;
    return grammar_.shared({Grammar::untyped, node}, [&] {
      return grammar_.call(node, literal_value(grammar_, notation_.quotes.close));
    });
  }

  // If the work runs out in `build`, the refusal names `keyword`, where the demands have it.
  template <class Build>
  Node blaming(const Demands& demands, std::string_view keyword, Build build) {
    const std::vector<const Json*> values = demands.all(keyword);
    try {
      return build();
    } catch (const TooComplex&) {
      if (values.empty()) throw;
      document_.refuse(*values[0], "makes the schema too complex; simplify it, or bound the value");
    }
  }

  Node free_number(const Demands& demands, bool integer) {
    return blaming(demands, "multipleOf", [&] {
      return number_value(grammar_, demands.range(), demands.multiples(), integer);
    });
  }

  Node free_string(const Demands& demands, Place place) {
    const Node node = blaming(demands, "pattern", [&] {
      return string_value(grammar_, languages_, demands.strings(languages_),
                          notation_.quotes_at(place.depth));
    });
    // Only a part of each format is written, so the schema itself may not be to blame.
    const std::vector<const Json*> formats = demands.all("format");
    if (node == kNever && !formats.empty() && !demands.all("pattern").empty()) {
      document_.refuse(*formats[0], "has no supported string that fits the pattern beside it");
    }
    return node;
  }

  Node free_array(const Demands& demands, Place place) {
    std::vector<Node> first(demands.prefix_size());
    for (size_t i = 0; i < first.size(); ++i) first[i] = value(demands.of_item(i), place.inside());
    const Node rest = value(demands.of_item(first.size()), place.inside());
    return array_value(grammar_, std::move(first), rest, demands.length("minItems", "maxItems"));
  }

  // Other names are written only where none is described, since one might repeat a described name.
  Node free_object(const Demands& demands, Place place) {
    const Length length = demands.length("minProperties", "maxProperties");
    Names names = demands.property_names();
    const bool open = demands.all("properties").empty() ||
                      !demands.all("additionalProperties").empty() ||
                      !demands.all("patternProperties").empty();
    if (open && !add_listed_names(demands.of_names(), names) && names.empty() &&
        (place.depth > 0 || notation_.is_json())) {
      return free_dictionary(demands, length, place);
    }
    if (notation_.sorts_names) std::ranges::stable_sort(names, {}, lower_case);
    if (length.min > names.size()) {
      document_.refuse(*demands.all("minProperties")[0], "is above the number of named properties");
    }
    const Names required = demands.required_names();
    std::vector<Member> members;
    for (const std::string_view name : names) {
      const Json* unmet_before = unmet_;
      members.push_back(member(demands, name, place.inside(), lists(required, name)));
      if (!members.back().required) unmet_ = unmet_before;
    }
    return object_value(grammar_, members, length, notation_.punctuation_at(place.depth));
  }

  // False if propertyNames has no const or enum.
  bool add_listed_names(const Demands& naming, Names& names) const {
    std::vector<const Json*> listed = naming.all("const");
    const std::vector<const Json*> enums = naming.all("enum");
    if (!enums.empty()) {
      for (const Json& name : elements_of(*enums[0])) listed.push_back(&name);
    }
    for (const Json* name : listed) {
      grammar_.effort().spend(8 + names.size());
      if (name->is_string() && !lists(names, text_of(*name))) names.emplace_back(text_of(*name));
    }
    return !listed.empty() || !enums.empty();
  }

  Member member(const Demands& demands, std::string_view name, Place inside, bool required) {
    grammar_.effort().spend(demands.forbidden_names().size());
    const bool allowed = !lists(demands.forbidden_names(), name) && name_fits(demands, name);
    const bool is_bare = inside.depth <= notation_.bare_name_depth && is_plain_name(name);
    return {.name = is_bare ? std::string(name) : as_json(name),
            .value = allowed ? value(demands.of_property(name, languages_), inside) : kNever,
            .required = required};
  }

  bool name_fits(const Demands& demands, std::string_view name) {
    const Demands naming = demands.of_names();
    if (naming.schemas().empty()) return true;
    grammar_.effort().spend(128 + name.size());
    const Json& fixed = names_.try_emplace(name, std::string(name)).first->second;
    return value(naming, {.fixed = &fixed}) != kNever;
  }

  // A name is written only if it matches at most one of the patterns.
  Node free_dictionary(const Demands& demands, Length length, Place place) {
    if (length.min > 1) {
      document_.refuse(
          *demands.all("minProperties")[0],
          "is supported above 1 only with named properties, since a free name may repeat");
    }
    const Demands naming = demands.of_names();
    if (!naming.choices().empty()) {
      document_.refuse(*demands.all("propertyNames")[0],
                       "is supported with anyOf, oneOf or not only for named properties");
    }
    Strings allowed =
        (naming.types() & kString) == 0 ? Strings{kNoString} : naming.strings(languages_);
    for (const std::string_view name : demands.forbidden_names()) {
      allowed = languages_.without(allowed, languages_.only(name));
    }
    const Names patterns = demands.name_patterns();
    std::vector<Entries> kinds;
    const auto add_kind = [&](std::optional<std::string_view> pattern) {
      Strings names = pattern ? languages_.both(allowed, languages_.narrow(*pattern)) : allowed;
      for (const std::string_view other : patterns) {
        if (other != pattern) names = languages_.without(names, languages_.wide(other));
      }
      const Node node = value(demands.of_other_properties(pattern), place.inside());
      if (node != kNever) kinds.push_back({names, node});
    };
    for (const std::string_view pattern : patterns) add_kind(pattern);
    if (patterns.empty() || !demands.all("additionalProperties").empty()) add_kind(std::nullopt);
    return dictionary_value(grammar_, languages_, kinds, length);
  }

  std::string spelling(const Json& json) {
    std::string text = dump_json(json);
    grammar_.effort().spend(64 + 4 * text.size());
    return text;
  }

  // Whether every const and enum has `fixed`, as the enum `origin` is known to.
  bool is_listed(const Demands& demands, const Json& fixed, const Json* origin) {
    const auto same = [&](const Json& other) {
      return &other == &fixed || spelling(other) == spelling(fixed);
    };
    for (const Json* constant : demands.all("const")) {
      if (!same(*constant)) return false;
    }
    for (const Json* list : demands.all("enum")) {
      if (list != origin && std::ranges::none_of(elements_of(*list), same)) return false;
    }
    return true;
  }

  // The fixed value, if it meets the demands.
  Node fixed_value(const Demands& demands, Place place, const Json* origin) {
    const Json& fixed = *place.fixed;
    grammar_.effort().spend(fixed.is_number_float() ? 2048 : 32);
    if ((demands.types() & type_of(fixed)) == 0 || !is_listed(demands, fixed, origin))
      return kNever;
    if (fixed.is_structured()) {
      if (place.depth == limits::kValueDepth) return kNever;
      return ended_as_a_string(
          fixed.is_array() ? fixed_array(demands, place) : fixed_object(demands, place), place);
    }
    const std::string text = spelling(fixed);
    if (fixed.is_number()) {
      const Decimal number = decimal_of(fixed);
      if (!demands.range().holds(number) || !demands.multiples().holds(number)) return kNever;
    }
    if (fixed.is_string() && !languages_.has(demands.strings(languages_), text_of(fixed)))
      return kNever;
    const Quotes* quotes = notation_.quotes_at(place.depth);
    if (!fixed.is_string() || quotes == nullptr) return ended_as_a_string(literal(text), place);
    if (text_of(fixed).find(quotes->close) != std::string::npos) return kNever;
    return literal_value(grammar_,
                         std::string(quotes->open).append(text_of(fixed)).append(quotes->close));
  }

  Node fixed_array(const Demands& demands, Place place) {
    const Json::array_t& items = elements_of(*place.fixed);
    if (!demands.length("minItems", "maxItems").holds(items.size())) return kNever;
    std::vector<Node> nodes(items.size());
    for (size_t i = 0; i < items.size(); ++i) {
      nodes[i] = value(demands.of_item(i), place.inside(&items[i]));
    }
    return array_value(grammar_, std::move(nodes), kNever, {items.size(), items.size()});
  }

  Node fixed_object(const Demands& demands, Place place) {
    for (const std::string_view name : demands.required_names()) {
      if (document_.find(place.fixed, name) == nullptr) return kNever;
    }
    std::vector<Member> members;
    for (const auto& [name, part] : members_of(*place.fixed)) {
      members.push_back(member(demands, name, place.inside(&part), true));
    }
    return object_value(grammar_, members, demands.length("minProperties", "maxProperties"),
                        notation_.punctuation_at(place.depth));
  }

  const SchemaDocument& document_;
  Grammar& grammar_;
  Languages& languages_;
  const Notation& notation_;
  Memo built_;
  std::map<const Json*, std::vector<Separation>> separations_;  // By the schema with the oneOf.
  std::map<std::string_view, Json> names_;                      // As values, for propertyNames.
  const Json* unmet_ = nullptr;  // The innermost schema to blame, if nothing fits.
};

}  // namespace

Translation translate(const Json& schema, const std::string& source, Grammar& grammar,
                      Languages& languages, const Notation& notation, Types types) {
  SchemaDocument document(schema, source, grammar.effort());
  std::vector<std::string> warnings = check_keywords(document);
  return {Translator(document, grammar, languages, notation).root(types), std::move(warnings)};
}

}  // namespace shears::schema
