// The grammar of strings, arrays and objects.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/support/schema/grammar.h"

namespace shears::schema {

struct Format {
  std::string_view name;
  Length length;                       // Of all that it writes.
  Node (*build)(Grammar&, Node next);  // Without the quotes.
};

// Null for a name that is not known.
const Format* find_format(std::string_view name);

// `length` counts code points. A string with a bound counts, so it must be a whole value.
Node quoted_text(Grammar& grammar, Length length, Node next);

Node string_value(Grammar& grammar, Length length);
Node formatted_value(Grammar& grammar, const Format& format);
// Exactly `json`, which is neither an array nor an object.
Node literal_value(Grammar& grammar, std::string_view json);

struct Member {
  std::string name;  // As JSON, with its quotes.
  Node value = kNever;
  bool required = false;
};

// All arrays and objects call for white space, call for a value and count an item at the same
// places in a text. That lets the assembler follow several at once with one stack and one count.

// The items in `first`, and then any of `rest`.
Node array_value(Grammar& grammar, std::vector<Node> first, Node rest, Length length);
// These members in their order, and no others.
Node object_value(Grammar& grammar, const std::vector<Member>& members);
// Any names, each with a `value`.
Node dictionary_value(Grammar& grammar, Node value);

}  // namespace shears::schema
