// The grammar of the numbers in a range.
#pragma once

#include "tools/support/schema/decimal.h"
#include "tools/support/schema/grammar.h"

namespace shears::schema {

// Digits are bounded. An exponent is allowed only where none could take a number out of the range.
Node number_value(Grammar& grammar, const Range& range, bool integer);

}  // namespace shears::schema
