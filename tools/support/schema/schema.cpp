// Turns a schema into a grammar, and has that assembled.
#include "tools/support/schema/schema.h"

#include <algorithm>

#include "tools/support/files/characters.h"
#include "tools/support/files/text_input.h"
#include "tools/support/program/limits.h"
#include "tools/support/schema/assembler.h"
#include "tools/support/schema/document.h"
#include "tools/support/schema/grammar.h"
#include "tools/support/schema/keywords.h"
#include "tools/support/schema/numbers.h"
#include "tools/support/schema/values.h"

namespace shears::schema {
namespace {

Decimal decimal_of(const Json& number) {
  return number.is_number_float() ? Decimal::of(number.get<double>())
                                  : Decimal::parse(dump_json(number));
}

// The schemas that all apply to a value. With none, any value fits.
class Demands {
 public:
  explicit Demands(const SchemaDocument& document) : document_(&document) {}

  // Adds `schema` unless it is null, and all that it brings in by $ref and allOf.
  void add(const Json* schema) {
    if (schema == nullptr) return;
    if (schemas_.size() == limits::kSchemasAtOnce) {
      document_->refuse_schema(*schema,
                               "is reached through a circle of $ref, or through more than " +
                                   std::to_string(limits::kSchemasAtOnce) + " schemas");
    }
    document_->effort().spend(16);
    schemas_.push_back(schema);
    if (const Json* reference = document_->find(schema, "$ref"))
      add(&document_->resolve(*reference));
    if (const Json* parts = document_->find(schema, "allOf")) {
      for (const Json& part : elements_of(*parts)) add(&part);
    }
  }

  const std::vector<const Json*>& schemas() const { return schemas_; }

  // The value of `keyword` in each schema that has it.
  std::vector<const Json*> all(std::string_view keyword) const {
    std::vector<const Json*> values;
    for (const Json* schema : schemas_) {
      if (const Json* value = document_->find(schema, keyword)) values.push_back(value);
    }
    return values;
  }

  Types types() const {
    Types types = kAnyType;
    for (const Json* schema : schemas_) {
      if (schema->is_boolean() && !schema->get<bool>()) return 0;
    }
    for (const Json* names : all("type")) types &= types_named(*names);
    return types;
  }

  // Where no type is named, only those that the keywords are about, if they are about any.
  Types natural_types() const {
    if (const Types named = types(); named != kAnyType || !all("type").empty()) return named;
    Types implied = 0;
    for (const Json* schema : schemas_) {
      document_->effort().spend(32 * schema->size());
      if (schema->is_object()) implied |= types_implied(*schema);
    }
    return implied == 0 ? kAnyType : implied;
  }

  Range range() const {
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

  // A greater `max` than an automaton can count is lowered to that.
  Length length(std::string_view min_keyword, std::string_view max_keyword) const {
    const auto count = [](const Json* number) {
      return static_cast<size_t>(std::min<double>(number->get<double>(), limits::kAutomatonCount));
    };
    Length length;
    for (const Json* min : all(min_keyword)) length.min = std::max(length.min, count(min));
    for (const Json* max : all(max_keyword)) length.max = std::min(length.max, count(max));
    return length;
  }

  size_t prefix_size() const {
    size_t size = 0;
    for (const Json* prefix : all("prefixItems")) size = std::max(size, prefix->size());
    return size;
  }

  Demands of_item(size_t index) const {
    Demands item(*document_);
    for (const Json* schema : schemas_) {
      const Json* prefix = document_->find(schema, "prefixItems");
      const bool in_prefix = prefix != nullptr && index < prefix->size();
      item.add(in_prefix ? &elements_of(*prefix)[index] : document_->find(schema, "items"));
    }
    return item;
  }

  // Those that are described, in their order, and then any others that are required.
  std::vector<std::string_view> property_names() const {
    std::vector<std::string_view> names;
    for (const Json* properties : all("properties")) {
      for (const auto& property : members_of(*properties)) add_name(names, property.first);
    }
    for (const std::string_view name : required_names()) add_name(names, name);
    return names;
  }

  // The properties that must be written, which include a discriminator.
  std::vector<std::string_view> required_names() const {
    std::vector<std::string_view> names;
    for (const Json* required : all("required")) {
      for (const Json& name : elements_of(*required)) add_name(names, text_of(name));
    }
    for (const Json* discriminator : all("discriminator")) {
      add_name(names, text_of(*document_->find(discriminator, "propertyName")));
    }
    return names;
  }

  Demands of_property(std::string_view name) const {
    Demands property(*document_);
    for (const Json* schema : schemas_) {
      const Json* described = document_->find(document_->find(schema, "properties"), name);
      property.add(described != nullptr ? described
                                        : document_->find(schema, "additionalProperties"));
    }
    return property;
  }

  Demands of_other_properties() const {
    Demands property(*document_);
    for (const Json* schema : all("additionalProperties")) property.add(schema);
    return property;
  }

 private:
  void add_name(std::vector<std::string_view>& names, std::string_view name) const {
    document_->effort().spend(1 + names.size() + name.size());
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  }

  const SchemaDocument* document_;
  std::vector<const Json*> schemas_;
};

// Where a value stands.
struct Place {
  size_t depth = 0;             // The arrays and objects around it.
  const Json* fixed = nullptr;  // What it must be, if it is all or part of a const or an enum.

  Place inside(const Json* part = nullptr) const { return {depth + 1, part}; }
};

uint64_t identity(const Json* json) { return reinterpret_cast<uintptr_t>(json); }
bool holds(Length length, size_t size) { return length.min <= size && size <= length.max; }
std::string as_json(std::string_view name) { return dump_json(Json(std::string(name))); }

// A schema that refers to itself ends at limits::kValueDepth, where no array or object fits.
class Translator {
 public:
  Translator(const SchemaDocument& document, Grammar& grammar)
      : document_(document), grammar_(grammar), built_(grammar.effort()) {}

  // The keywords must have been checked. It throws a Failure if no value fits.
  Node root() {
    Demands demands(document_);
    demands.add(&document_.root());
    const Node node = value(demands, {});
    if (node != kNever) return node;
    document_.refuse_schema(*unmet_, "allows no value, within the limits on nesting and digits");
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

  // Takes each branch of the first anyOf or oneOf that is still open. Each schema has a turn for
  // the one and then for the other, and the turns before `turn` are done.
  Node branches(const Demands& demands, Place place, size_t turn) {
    for (; turn < 2 * demands.schemas().size(); ++turn) {
      const Json* schema = demands.schemas()[turn / 2];
      const bool only_one = turn % 2 == 1;
      const Json* list = document_.find(schema, only_one ? "oneOf" : "anyOf");
      if (list == nullptr) continue;
      if (only_one) prove_once(*schema);
      Key nodes;
      for (const Json& branch : elements_of(*list)) {
        Demands more = demands;
        more.add(&branch);
        nodes.push_back(branches(more, place, turn + 1));
      }
      return any_of(nodes);
    }
    return constants(demands, place);
  }

  void prove_once(const Json& schema) {
    Node& proved = built_[{identity(&schema)}];
    if (proved == Memo::kNew) check_one_of(document_, schema);
    proved = kEnd;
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
    if ((types & kNull) != 0) nodes.push_back(literal_value(grammar_, "null"));
    if ((types & kBoolean) != 0) nodes.push_back(literal_value(grammar_, "true"));
    if ((types & kBoolean) != 0) nodes.push_back(literal_value(grammar_, "false"));
    if ((types & kNumber) != 0) {
      nodes.push_back(number_value(grammar_, demands.range(), (types & kFraction) == 0));
    }
    if ((types & kString) != 0) nodes.push_back(free_string(demands));
    if ((types & kArray) != 0 && may_nest) nodes.push_back(free_array(demands, place));
    if ((types & kObject) != 0 && may_nest) nodes.push_back(free_object(demands, place));
    return any_of(nodes);
  }

  Node free_string(const Demands& demands) {
    const Length length = demands.length("minLength", "maxLength");
    const auto names = demands.all("format");
    if (names.empty()) return string_value(grammar_, length);
    const Format& format = *find_format(text_of(*names[0]));
    for (const Json* name : names) {
      if (text_of(*name) != format.name) return kNever;
    }
    if (!holds(length, format.length.min) || !holds(length, format.length.max)) {
      document_.refuse(*names[0], "is not supported with a minLength or maxLength that narrows it");
    }
    return formatted_value(grammar_, format);
  }

  Node free_array(const Demands& demands, Place place) {
    std::vector<Node> first(demands.prefix_size());
    for (size_t i = 0; i < first.size(); ++i) first[i] = value(demands.of_item(i), place.inside());
    const Node rest = value(demands.of_item(first.size()), place.inside());
    return array_value(grammar_, std::move(first), rest, demands.length("minItems", "maxItems"));
  }

  // Other names are written only where none is described, since one might repeat a described name.
  Node free_object(const Demands& demands, Place place) {
    const std::vector<std::string_view> names = demands.property_names();
    const bool open =
        demands.all("properties").empty() || !demands.all("additionalProperties").empty();
    if (names.empty() && open) {
      return dictionary_value(grammar_, value(demands.of_other_properties(), place.inside()));
    }
    const std::vector<std::string_view> required = demands.required_names();
    std::vector<Member> members;
    for (const std::string_view name : names) {
      const Json* unmet_before = unmet_;
      members.push_back({.name = as_json(name),
                         .value = value(demands.of_property(name), place.inside()),
                         .required = std::ranges::find(required, name) != required.end()});
      if (!members.back().required) unmet_ = unmet_before;
    }
    return object_value(grammar_, members);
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
      return fixed.is_array() ? fixed_array(demands, place) : fixed_object(demands, place);
    }
    const std::string text = spelling(fixed);
    if (fixed.is_number() && !demands.range().holds(decimal_of(fixed))) return kNever;
    if (fixed.is_string() && !string_fits(demands, text_of(fixed))) return kNever;
    return literal_value(grammar_, text);
  }

  bool string_fits(const Demands& demands, const std::string& text) const {
    if (const auto names = demands.all("format"); !names.empty()) {
      document_.refuse(*names[0], "is not supported with const or enum");
    }
    return holds(demands.length("minLength", "maxLength"), count_characters(text));
  }

  Node fixed_array(const Demands& demands, Place place) {
    const Json::array_t& items = elements_of(*place.fixed);
    if (!holds(demands.length("minItems", "maxItems"), items.size())) return kNever;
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
      members.push_back({.name = as_json(name),
                         .value = value(demands.of_property(name), place.inside(&part)),
                         .required = true});
    }
    return object_value(grammar_, members);
  }

  const SchemaDocument& document_;
  Grammar& grammar_;
  Memo built_;
  const Json* unmet_ = nullptr;  // The innermost schema to blame, if nothing fits.
};

}  // namespace
}  // namespace shears::schema

namespace shears {

Schema compile_schema(std::string_view json, const std::string& source) {
  if (json.size() > limits::kSchemaBytes) {
    throw Failure(source + ": the schema is longer than the limit of " +
                  std::to_string(limits::kSchemaBytes) + " bytes");
  }
  const schema::Json root = parse_ordered_json(json, source);
  schema::Effort effort(source);
  const schema::SchemaDocument document(root, source, effort);
  schema::check_keywords(document);
  schema::Grammar grammar(effort);
  const schema::Node value = schema::Translator(document, grammar).root();
  return {.shown = dump_json(root), .automaton = schema::assemble(grammar, value)};
}

Schema read_schema(const std::string& path) {
  TextInput input(path);
  std::string json;
  while (json.size() <= limits::kSchemaBytes) {
    const std::string_view piece = input.read();
    if (piece.empty()) break;
    json += piece;
  }
  return compile_schema(json, input.name());
}

}  // namespace shears
