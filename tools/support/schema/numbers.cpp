#include "tools/support/schema/numbers.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <utility>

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

// How the digits so far compare with the same digits of a bound.
enum Order : uint8_t { below, level, above };

Order after_digit(Order order, char digit, const std::string& bound, size_t index) {
  if (order != level) return order;
  const char other = index < bound.size() ? bound[index] : '0';
  return digit < other ? below : digit > other ? above : level;
}

// Of a whole part that ends after `digits`: the longer is the greater.
Order at_point(Order order, size_t digits, const std::string& bound) {
  return digits < bound.size() ? below : digits > bound.size() ? above : order;
}

// Builds the numbers without a sign in a range that has a low bound, and none that is negative.
class Magnitudes {
 public:
  Magnitudes(Grammar& grammar, Range range, Multiples multiples, bool integer)
      : grammar_(grammar),
        range_(std::move(range)),
        multiples_(multiples),
        integer_(integer),
        built_(grammar.effort()) {
    if (!integer && !has_step() && !range_.high && low().is_zero()) {
      const Node digits = grammar.pattern("[0-9]", grammar.pattern("|[0-9]", kEnd));
      end_ = grammar.either(kEnd, grammar.pattern("[eE]", grammar.pattern("|[+-]", digits)));
    }
  }

  Node all() {
    const Place start = {.low = level, .high = range_.high ? level : below};
    return grammar_.either(grammar_.text("0", point(start)), whole_digit(start));
  }

 private:
  struct Place {
    size_t digits = 0;  // In all, but for a zero before the point.
    size_t places = 0;  // After the point.
    Order low = level;
    Order high = level;
    uint64_t remainder = 0;
  };

  bool has_step() const { return multiples_.units != 0; }

  const Decimal& low() const { return range_.low->value; }
  // Without a high bound the order is always `below`, and this is not looked at.
  const Decimal& high() const { return range_.high ? range_.high->value : low(); }

  // Many remainders have the same future, so equal nodes are shared.
  Node either(Node one, Node other) {
    if (!has_step()) return grammar_.either(one, other);
    return grammar_.shared({Grammar::digits, one, other},
                           [&] { return grammar_.either(one, other); });
  }

  Node bytes(size_t first, size_t last, Node next) {
    const auto build = [&] {
      return grammar_.bytes(static_cast<uint8_t>(first), static_cast<uint8_t>(last), next);
    };
    return has_step() ? grammar_.shared({Grammar::digit, first, last, next}, build) : build();
  }

  // One digit, where `next` holds what follows each.
  Node one_of(const std::array<Node, 10>& next) {
    Node any = kNever;
    for (size_t first = 0, last = 0; first < next.size(); first = ++last) {
      while (last + 1 < next.size() && next[last + 1] == next[first]) ++last;
      if (next[first] != kNever) any = either(any, bytes('0' + first, '0' + last, next[first]));
    }
    return any;
  }

  // All that matters of a place's remainder.
  uint64_t future_of(const Place& place) const {
    return 2 * multiples_.carried(place.remainder, '0') + (is_multiple(place) ? 1 : 0);
  }

  bool is_multiple(const Place& place) const {
    return multiples_.divides(place.remainder, place.places);
  }

  Node whole_digit(const Place& place) {
    // A multiple must still be one when it is read as a double.
    if (place.digits == (has_step() ? limits::kRealDigits : limits::kIntegerDigits)) return kNever;
    if (range_.high && place.digits == high().whole.size()) return kNever;
    std::array<Node, 10> next{};
    for (char digit = place.digits == 0 ? '1' : '0'; digit <= '9'; ++digit) {
      const bool longer = place.digits >= low().whole.size();
      next[digit - '0'] =
          whole({.digits = place.digits + 1,
                 .low = longer ? above : after_digit(place.low, digit, low().whole, place.digits),
                 .high = after_digit(place.high, digit, high().whole, place.digits),
                 .remainder = multiples_.carried(place.remainder, digit)});
    }
    return one_of(next);
  }

  Node whole(const Place& place) {
    return built_.get({place.digits, kUnbounded, place.low, place.high, future_of(place)},
                      [&] { return either(point(place), whole_digit(place)); });
  }

  // The whole part has ended.
  Node point(Place place) {
    place.low = at_point(place.low, place.digits, low().whole);
    if (range_.high) place.high = at_point(place.high, place.digits, high().whole);
    if (place.low == below || place.high == above) return kNever;
    if (integer_) return stop(place);
    return either(stop(place), bytes('.', '.', fraction_digit(place)));
  }

  Node fraction_digit(const Place& place) {
    if (place.digits >= limits::kRealDigits) return kNever;
    if (has_step() && place.places == multiples_.places) return kNever;
    std::array<Node, 10> next{};
    for (char digit = '0'; digit <= '9'; ++digit) {
      next[digit - '0'] =
          fraction({.digits = place.digits + 1,
                    .places = place.places + 1,
                    .low = after_digit(place.low, digit, low().fraction, place.places),
                    .high = after_digit(place.high, digit, high().fraction, place.places),
                    .remainder = multiples_.carried(place.remainder, digit)});
    }
    return one_of(next);
  }

  Node fraction(Place place) {
    if (place.low == below || place.high == above) return kNever;
    if (place.low == level && meets_low(place)) place.low = above;
    // Inside both bounds, the number of places matters only to a step.
    if (place.low == above && place.high == below && !has_step()) place.places = 0;
    return built_.get({place.digits, place.places, place.low, place.high, future_of(place)},
                      [&] { return either(stop(place), fraction_digit(place)); });
  }

  bool meets_low(const Place& place) const {
    return place.low == above || (place.places >= low().fraction.size() && !range_.low->exclusive);
  }

  bool meets_high(const Place& place) const {
    return place.high == below || place.places < high().fraction.size() || !range_.high->exclusive;
  }

  Node stop(const Place& place) const {
    return meets_low(place) && meets_high(place) && is_multiple(place) ? end_ : kNever;
  }

  Grammar& grammar_;
  Range range_;
  Multiples multiples_;
  bool integer_;
  Memo built_;
  Node end_ = kEnd;  // What may follow the last digit.
};

Node magnitudes(Grammar& grammar, Range range, Multiples multiples, bool integer, bool with_zero) {
  if (range.high && range.high->value.negative) return kNever;
  range.raise_low({.value = {}, .exclusive = !with_zero});
  return Magnitudes(grammar, std::move(range), multiples, integer).all();
}

void append_bound(Key& key, const std::optional<Bound>& bound) {
  key.push_back(bound.has_value());
  if (!bound) return;
  key.push_back(bound->exclusive);
  key.push_back(bound->value.negative);
  append(key, bound->value.whole);
  append(key, bound->value.fraction);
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

bool Multiples::narrow(const Decimal& step) {
  if (step.fraction.size() > limits::kRealDigits) return false;
  const size_t common = std::max(places, step.fraction.size());
  uint64_t other = 0;
  for (const char digit :
       step.whole + step.fraction + std::string(common - step.fraction.size(), '0')) {
    other = 10 * other + (digit - '0');
    if (other > kMaxUnits) return false;
  }
  for (; places < common; ++places) {
    units *= 10;
    if (units > kMaxUnits) return false;
  }
  units = units == 0 ? other : std::lcm(units, other);
  for (; places > 0 && units % 10 == 0; --places) units /= 10;
  return units <= kMaxUnits;
}

bool Multiples::holds(const Decimal& value) const {
  uint64_t remainder = 0;
  for (const char digit : value.whole + value.fraction) remainder = carried(remainder, digit);
  return divides(remainder, value.fraction.size());
}

bool Multiples::divides(uint64_t remainder, size_t written) const {
  for (size_t i = written; i < places; ++i) remainder = carried(remainder, '0');
  return units == 0 || (written <= places && remainder == 0);
}

Node number_value(Grammar& grammar, const Range& range, Multiples multiples, bool integer) {
  Key key = {Grammar::number, integer, multiples.units, multiples.places};
  append_bound(key, range.low);
  append_bound(key, range.high);
  return grammar.shared(key, [&] {
    const Node negative =
        grammar.text("-", magnitudes(grammar, range.negated(), multiples, integer, false));
    return grammar.either(negative, magnitudes(grammar, range, multiples, integer, true));
  });
}

}  // namespace shears::schema
