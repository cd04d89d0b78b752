#include "tools/support/schema/values.h"

#include <algorithm>
#include <utility>

#include "tools/support/program/limits.h"
#include "tools/support/schema/strings.h"

namespace shears::schema {
namespace {

// Perhaps a space, and then perhaps a new line with its indent.
Node white_space(Grammar& grammar, Node next) {
  const Node space = grammar.shared({Grammar::space}, [&] {
    const auto blank = [&grammar](Node after) { return grammar.pattern("[ \t]", after); };
    const Node indent = grammar.repeat(0, {0, limits::kIndentBytes}, blank, kEnd);
    return grammar.pattern("| ", grammar.either(kEnd, grammar.text("\n", indent)));
  });
  return grammar.call(space, next);
}

// White space may follow a mark, and may come before no mark but a closing one.
Node mark(Grammar& grammar, std::string_view text, Node next) {
  return grammar.text(text, white_space(grammar, next));
}

// A space in `marks` stands for white space.
Node punctuate(Grammar& grammar, std::string_view marks, Node next) {
  for (size_t i = marks.size(); i-- > 0;) {
    next = marks[i] == ' ' ? white_space(grammar, next) : grammar.text(marks.substr(i, 1), next);
  }
  return next;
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

// Each member is built once for each number of members before it that the bounds tell apart.
Node build_object(Grammar& grammar, const std::vector<Member>& members, Length length,
                  const Punctuation& marks) {
  const size_t top = length.max == kUnbounded ? length.min : length.max;
  // Both by the number written. The brace is there while no later member is required.
  std::vector<Node> brace(top + 1, grammar.text(marks.close.substr(1), kEnd));
  std::vector<Node> later(top + 1, kNever);  // Any member that may come next.
  std::fill_n(brace.begin(), length.min, kNever);
  for (size_t i = members.size(); i-- > 0;) {
    const Member& member = members[i];
    const std::string name = std::string(marks.before_name) + member.name;
    for (size_t written = 0; written <= std::min(i, top); ++written) {
      grammar.effort().spend(4 + name.size());
      const size_t then = std::min(written + 1, top);
      const Node after =
          written == length.max
              ? kNever
              : grammar.either(punctuate(grammar, marks.comma, later[then]),
                               punctuate(grammar, marks.close.substr(0, 1), brace[then]));
      const Node value = punctuate(grammar, marks.colon, grammar.call(member.value, after));
      if (member.required) brace[written] = later[written] = kNever;
      later[written] = grammar.either(grammar.text(name, value), later[written]);
    }
  }
  return punctuate(grammar, marks.open, grammar.either(later[0], brace[0]));
}

Node build_dictionary(Grammar& grammar, Languages& languages, const std::vector<Entries>& kinds,
                      Length length) {
  const auto entry = [&](Node after) {
    Node any = kNever;
    for (const Entries& kind : kinds) {
      const Node value = mark(grammar, ":", grammar.call(kind.value, after));
      any = grammar.either(any, member_name(grammar, languages, kind.names, value));
    }
    return any;
  };
  const Node brace = grammar.text("}", kEnd);
  Node first = kNever;
  if (length.max > 0) {
    const Node after = grammar.declare();
    first = entry(after);
    // One entry serves for all. With a bound, the count decides whether a comma may follow it.
    const Node close = white_space(grammar, brace);
    const Node more = grammar.either(mark(grammar, ",", first), close);
    grammar.define(after, length.max == kUnbounded ? more : grammar.count(length.max, more, close));
  }
  return mark(grammar, "{", grammar.either(first, length.min == 0 ? brace : kNever));
}

}  // namespace

Node literal_value(Grammar& grammar, std::string_view json) {
  Key key = {Grammar::literal};
  append(key, json);
  return grammar.shared(key, [&] { return grammar.text(json, kEnd); });
}

Node array_value(Grammar& grammar, std::vector<Node> first, Node rest, Length length) {
  if (first.empty()) first.push_back(rest);  // The first item differs: it has no comma.
  const size_t possible = std::ranges::find(first, kNever) - first.begin();
  if (possible < first.size() || rest == kNever) length.max = std::min(length.max, possible);
  if (length.min > length.max) return kNever;
  first.resize(std::min(first.size(), length.max));

  Key key = {Grammar::array, length.min, length.max, rest};
  for (const Node item : first) key.push_back(item);
  return grammar.shared(key, [&] { return build_array(grammar, first, rest, length); });
}

Node object_value(Grammar& grammar, const std::vector<Member>& members, Length length,
                  const Punctuation& punctuation) {
  if (length.min > std::min(length.max, members.size())) return kNever;
  if (length.max >= members.size()) length.max = kUnbounded;
  if (std::cmp_less_equal(length.min, std::ranges::count_if(members, &Member::required))) {
    length.min = 0;
  }
  Key key = {Grammar::object, length.min, length.max};
  append(key, punctuation.open);
  for (const Member& member : members) {
    append(key, member.name);
    key.push_back(member.value);
    key.push_back(member.required);
  }
  return grammar.shared(key, [&] { return build_object(grammar, members, length, punctuation); });
}

Node dictionary_value(Grammar& grammar, Languages& languages, const std::vector<Entries>& kinds,
                      Length length) {
  Key key = {Grammar::dictionary, length.min, length.max};
  for (const Entries& kind : kinds) {
    key.insert(key.end(),
               {kind.names.term, kind.names.length.min, kind.names.length.max, kind.value});
  }
  return grammar.shared(key, [&] { return build_dictionary(grammar, languages, kinds, length); });
}

}  // namespace shears::schema
