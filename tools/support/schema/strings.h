// The grammar of strings: any text, or those of a pattern.
#pragma once

#include "tools/support/schema/grammar.h"
#include "tools/support/schema/languages.h"
#include "tools/support/schema/notation.h"

namespace shears::schema {

// It is raw if it has `quotes`.
Node string_value(Grammar& grammar, Languages& languages, const Strings& strings,
                  const Quotes* quotes);

// A member's name, with its quotes. The count is that of its object, so each character of a bounded
// name takes room, and a bound above kNameLength is lowered to that.
Node member_name(Grammar& grammar, Languages& languages, Strings names, Node next);

inline constexpr size_t kNameLength = 64;

}  // namespace shears::schema
