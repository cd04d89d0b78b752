// The grammar of arrays and objects, and of the white space in them.
//
// All of them call for white space, call for a value and count an item at the same places in a
// text. That lets the assembler follow several at once with one stack and one count.
#pragma once

#include <string>
#include <vector>

#include "tools/support/schema/grammar.h"

namespace shears::schema {

struct Member {
  std::string name;  // As JSON, with its quotes.
  Node value = kNever;
  bool required = false;
};

// The items in `first`, and then any of `rest`.
Node array_value(Grammar& grammar, std::vector<Node> first, Node rest, Length length);
// These members in their order, and no others.
Node object_value(Grammar& grammar, const std::vector<Member>& members);
// Any names, each with a `value`.
Node dictionary_value(Grammar& grammar, Node value);

}  // namespace shears::schema
