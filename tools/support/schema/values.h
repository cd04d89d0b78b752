// The grammar of constants, arrays and objects.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/support/schema/grammar.h"
#include "tools/support/schema/languages.h"
#include "tools/support/schema/notation.h"

namespace shears::schema {

// Exactly `json`, which is neither an array nor an object.
Node literal_value(Grammar& grammar, std::string_view json);

struct Member {
  std::string name;  // As it is written, with any quotes.
  Node value = kNever;
  bool required = false;
};

// Members whose names the model chooses.
struct Entries {
  Strings names;
  Node value = kNever;
};

// All arrays and objects call for white space, call for a value and count an item at the same
// places in a text. That lets the assembler follow several at once with one stack and one count.

// The items in `first`, and then any of `rest`.
Node array_value(Grammar& grammar, std::vector<Node> first, Node rest, Length length);
// These members in their order, and no others.
Node object_value(Grammar& grammar, const std::vector<Member>& members, Length length,
                  const Punctuation& punctuation);
// Members of any of the `kinds`. A name may repeat, so `length.min` is at most 1.
Node dictionary_value(Grammar& grammar, Languages& languages, const std::vector<Entries>& kinds,
                      Length length);

}  // namespace shears::schema
