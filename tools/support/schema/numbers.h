// The grammar of the numbers in a range.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tools/support/program/limits.h"
#include "tools/support/schema/grammar.h"

namespace shears::schema {

// Numbers as decimal digits, which can be compared with a text while it is written.
struct Decimal {
  // `text` is digits, with perhaps a sign and a point.
  static Decimal parse(std::string_view text);
  // A text that rounds to `value` compares as equal to this, if it has at most
  // limits::kRealDigits digits.
  static Decimal of(double value);

  bool is_zero() const { return whole.empty() && fraction.empty(); }

  bool negative = false;  // Zero is not.
  std::string whole;      // With no zero at its start.
  std::string fraction;   // With no zero at its end.
};

// Below, at or above 0, as `a` is to `b`.
int compare(const Decimal& a, const Decimal& b);

struct Bound {
  Decimal value;
  bool exclusive = false;
};

struct Range {
  // Each keeps the tighter of the two bounds.
  void raise_low(const Bound& bound);
  void lower_high(const Bound& bound);

  bool holds(const Decimal& value) const;
  Range negated() const;

  std::optional<Bound> low;
  std::optional<Bound> high;
};

// Digits are bounded. An exponent is allowed only where none could take a number out of the range.
Node number_value(Grammar& grammar, const Range& range, bool integer);

}  // namespace shears::schema
