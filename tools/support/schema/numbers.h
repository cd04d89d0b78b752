// The grammar of the numbers in a range, or of the multiples in it.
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

// The multiples of `units` / 10^`places`, in exact decimal arithmetic.
struct Multiples {
  static constexpr uint64_t kMaxUnits = 1'000'000'000;

  // Keeps those that are also multiples of `step`, which is positive. False if that would take more
  // than kMaxUnits.
  bool narrow(const Decimal& step);
  bool holds(const Decimal& value) const;

  // The remainder by `units` of a number's digits, once `digit` follows them.
  uint64_t carried(uint64_t remainder, char digit) const {
    return units == 0 ? 0 : (10 * remainder + (digit - '0')) % units;
  }
  // Whether digits with that remainder, of which `written` are after the point, make a multiple.
  bool divides(uint64_t remainder, size_t written) const;

  uint64_t units = 0;  // With 0, any number fits.
  size_t places = 0;
};

// Digits are bounded. An exponent is allowed only where none could make a number unfit.
Node number_value(Grammar& grammar, const Range& range, Multiples multiples, bool integer);

}  // namespace shears::schema
