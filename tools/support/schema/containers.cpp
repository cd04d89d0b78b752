#include "tools/support/schema/containers.h"

#include <algorithm>

#include "tools/support/schema/strings.h"

namespace shears::schema {
namespace {

// Perhaps a space, and then perhaps a new line with its indent.
Node white_space(Grammar& grammar, Node next) {
  Node& space = grammar.shared({Grammar::space});
  if (space == Memo::kNew) {
    const auto blank = [&grammar](Node after) { return grammar.pattern("[ \t]", after); };
    const Node indent = grammar.repeat(0, {0, limits::kIndentBytes}, blank, kEnd);
    space = grammar.pattern("| ", grammar.either(kEnd, grammar.text("\n", indent)));
  }
  return grammar.call(space, next);
}

// White space may follow a mark, and may come before no mark but a closing one.
Node mark(Grammar& grammar, std::string_view text, Node next) {
  return grammar.text(text, white_space(grammar, next));
}

Node build_array(Grammar& grammar, const std::vector<Node>& first, Node rest, Length length) {
  const Node bracket = grammar.text("]", kEnd);
  if (first.empty()) return mark(grammar, "[", bracket);

  const Node close = white_space(grammar, bracket);
  const auto another = [&](Node after) { return mark(grammar, ",", grammar.call(rest, after)); };
  Node next = grammar.repeat(first.size(), length, another, close);
  for (size_t i = first.size(); i-- > 0;) {
    next = grammar.call(first[i], grammar.counted(i + 1, next));
    if (i > 0) next = mark(grammar, ",", next);
    if (i >= length.min) next = grammar.either(next, i > 0 ? close : bracket);
  }
  return mark(grammar, "[", next);
}

Node build_object(Grammar& grammar, const std::vector<Member>& members) {
  Node brace = grammar.text("}", kEnd);  // While no later member is required.
  Node later = kNever;                   // Any member that may come next.
  for (size_t i = members.size(); i-- > 0;) {
    const Member& member = members[i];
    const Node after = grammar.either(mark(grammar, ",", later), white_space(grammar, brace));
    const Node value = mark(grammar, ":", grammar.call(member.value, after));
    if (member.required) brace = later = kNever;
    later = grammar.either(grammar.text(member.name, value), later);
  }
  return mark(grammar, "{", grammar.either(later, brace));
}

Node build_dictionary(Grammar& grammar, Node value) {
  const Node brace = grammar.text("}", kEnd);
  if (value == kNever) return mark(grammar, "{", brace);

  Node member = kNever;
  const auto another = [&](Node after) {
    member = quoted_text(grammar, {}, mark(grammar, ":", grammar.call(value, after)));
    return mark(grammar, ",", member);
  };
  // With no bounds it builds one member, which serves as the first as well.
  grammar.repeat(0, {}, another, white_space(grammar, brace));
  return mark(grammar, "{", grammar.either(member, brace));
}

}  // namespace

Node array_value(Grammar& grammar, std::vector<Node> first, Node rest, Length length) {
  if (first.empty()) first.push_back(rest);  // The first item differs: it has no comma.
  const size_t possible = std::ranges::find(first, kNever) - first.begin();
  if (possible < first.size() || rest == kNever) length.max = std::min(length.max, possible);
  if (length.min > length.max) return kNever;
  first.resize(std::min(first.size(), length.max));

  Key key = {Grammar::array, length.min, length.max, rest};
  for (const Node item : first) key.push_back(item);
  Node& node = grammar.shared(key);
  if (node == Memo::kNew) node = build_array(grammar, first, rest, length);
  return node;
}

Node object_value(Grammar& grammar, const std::vector<Member>& members) {
  Key key = {Grammar::object};
  for (const Member& member : members) {
    append(key, member.name);
    key.push_back(member.value);
    key.push_back(member.required);
  }
  Node& node = grammar.shared(key);
  if (node == Memo::kNew) node = build_object(grammar, members);
  return node;
}

Node dictionary_value(Grammar& grammar, Node value) {
  Node& node = grammar.shared({Grammar::dictionary, value});
  if (node == Memo::kNew) node = build_dictionary(grammar, value);
  return node;
}

}  // namespace shears::schema
