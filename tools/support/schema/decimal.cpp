#include "tools/support/schema/decimal.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "runtime/base/limits.h"

namespace shears::schema {
namespace {

int compare_magnitudes(const Decimal& a, const Decimal& b) {
  if (a.whole.size() != b.whole.size()) return a.whole.size() < b.whole.size() ? -1 : 1;
  const int order = a.whole.compare(b.whole);
  return order != 0 ? order : a.fraction.compare(b.fraction);
}

// Whether a value is on the allowed side, if `order` is positive for that side.
bool allows(const Bound& bound, int order) { return order > 0 || (order == 0 && !bound.exclusive); }

std::optional<Bound> opposite(std::optional<Bound> bound) {
  if (bound && !bound->value.is_zero()) bound->value.negative = !bound->value.negative;
  return bound;
}

}  // namespace

Decimal Decimal::parse(std::string_view text) {
  const bool negative = text.starts_with('-');
  text.remove_prefix(std::min(text.find_first_not_of("-0"), text.size()));
  const size_t point = std::min(text.find('.'), text.size());
  const std::string_view fraction = text.substr(std::min(point + 1, text.size()));
  Decimal decimal;
  decimal.whole = text.substr(0, point);
  decimal.fraction = fraction.substr(0, fraction.find_last_not_of('0') + 1);
  decimal.negative = negative && !decimal.is_zero();
  return decimal;
}

Decimal Decimal::of(double value) {
  constexpr int kAllPlaces = 325;  // Enough to tell any two doubles apart.
  std::array<char, 400> text{};    // A double that needs them all has few digits before its point.
  for (int places = 0; places <= int{limits::kRealDigits}; ++places) {
    std::snprintf(text.data(), text.size(), "%.*f", places, value);
    if (std::strtod(text.data(), nullptr) == value) return parse(text.data());
  }
  const int size = std::snprintf(text.data(), text.size(), "%.*f", kAllPlaces, value);
  return parse({text.data(), static_cast<size_t>(size)});
}

int compare(const Decimal& a, const Decimal& b) {
  if (a.negative != b.negative) return a.negative ? -1 : 1;
  return a.negative ? compare_magnitudes(b, a) : compare_magnitudes(a, b);
}

void Range::raise_low(const Bound& bound) {
  if (!low || allows(*low, compare(bound.value, low->value))) low = bound;
}

void Range::lower_high(const Bound& bound) {
  if (!high || allows(*high, compare(high->value, bound.value))) high = bound;
}

bool Range::holds(const Decimal& value) const {
  return (!low || allows(*low, compare(value, low->value))) &&
         (!high || allows(*high, compare(high->value, value)));
}

Range Range::negated() const { return {.low = opposite(high), .high = opposite(low)}; }

}  // namespace shears::schema
