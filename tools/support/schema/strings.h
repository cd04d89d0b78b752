// The grammar of strings: free text, the known formats, and fixed text.
#pragma once

#include <string_view>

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

}  // namespace shears::schema
