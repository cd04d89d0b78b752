#include "tools/support/schema/numbers.h"

#include <array>
#include <utility>

namespace shears::schema {
namespace {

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
  Magnitudes(Grammar& grammar, Range range, bool integer)
      : grammar_(grammar), range_(std::move(range)), integer_(integer), built_(grammar.effort()) {
    if (!integer && !range_.high && low().is_zero()) {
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
  };

  const Decimal& low() const { return range_.low->value; }
  // Without a high bound the order is always `below`, and this is not looked at.
  const Decimal& high() const { return range_.high ? range_.high->value : low(); }

  // One digit, where `next` holds what follows each.
  Node one_of(const std::array<Node, 10>& next) {
    Node any = kNever;
    for (size_t first = 0, last = 0; first < next.size(); first = ++last) {
      while (last + 1 < next.size() && next[last + 1] == next[first]) ++last;
      any = grammar_.either(any, grammar_.bytes(static_cast<uint8_t>('0' + first),
                                                static_cast<uint8_t>('0' + last), next[first]));
    }
    return any;
  }

  Node whole_digit(const Place& place) {
    if (place.digits == limits::kIntegerDigits) return kNever;
    if (range_.high && place.digits == high().whole.size()) return kNever;
    std::array<Node, 10> next{};
    for (char digit = place.digits == 0 ? '1' : '0'; digit <= '9'; ++digit) {
      const bool longer = place.digits >= low().whole.size();
      next[digit - '0'] =
          whole({.digits = place.digits + 1,
                 .low = longer ? above : after_digit(place.low, digit, low().whole, place.digits),
                 .high = after_digit(place.high, digit, high().whole, place.digits)});
    }
    return one_of(next);
  }

  Node whole(const Place& place) {
    Node& node = built_[{place.digits, place.low, place.high}];
    if (node == Memo::kNew) node = grammar_.either(point(place), whole_digit(place));
    return node;
  }

  // The whole part has ended.
  Node point(Place place) {
    place.low = at_point(place.low, place.digits, low().whole);
    if (range_.high) place.high = at_point(place.high, place.digits, high().whole);
    if (place.low == below || place.high == above) return kNever;
    if (integer_) return stop(place);
    return grammar_.either(stop(place), grammar_.text(".", fraction_digit(place)));
  }

  Node fraction_digit(const Place& place) {
    if (place.digits >= limits::kRealDigits) return kNever;
    std::array<Node, 10> next{};
    for (char digit = '0'; digit <= '9'; ++digit) {
      next[digit - '0'] =
          fraction({.digits = place.digits + 1,
                    .places = place.places + 1,
                    .low = after_digit(place.low, digit, low().fraction, place.places),
                    .high = after_digit(place.high, digit, high().fraction, place.places)});
    }
    return one_of(next);
  }

  Node fraction(Place place) {
    if (place.low == below || place.high == above) return kNever;
    if (place.low == level && meets_low(place)) place.low = above;
    if (place.low == above && place.high == below) place.places = 0;  // It no longer matters.
    Node& node = built_[{place.digits, place.places, place.low, place.high}];
    if (node == Memo::kNew) node = grammar_.either(stop(place), fraction_digit(place));
    return node;
  }

  bool meets_low(const Place& place) const {
    return place.low == above || (place.places >= low().fraction.size() && !range_.low->exclusive);
  }

  bool meets_high(const Place& place) const {
    return place.high == below || place.places < high().fraction.size() || !range_.high->exclusive;
  }

  Node stop(const Place& place) const {
    return meets_low(place) && meets_high(place) ? end_ : kNever;
  }

  Grammar& grammar_;
  Range range_;
  bool integer_;
  Memo built_;
  Node end_ = kEnd;  // What may follow the last digit.
};

Node magnitudes(Grammar& grammar, Range range, bool integer, bool with_zero) {
  if (range.high && range.high->value.negative) return kNever;
  range.raise_low({.value = {}, .exclusive = !with_zero});
  return Magnitudes(grammar, std::move(range), integer).all();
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

Node number_value(Grammar& grammar, const Range& range, bool integer) {
  Key key = {Grammar::number, integer};
  append_bound(key, range.low);
  append_bound(key, range.high);
  Node& node = grammar.shared(key);
  if (node == Memo::kNew) {
    const Node negative = grammar.text("-", magnitudes(grammar, range.negated(), integer, false));
    node = grammar.either(negative, magnitudes(grammar, range, integer, true));
  }
  return node;
}

}  // namespace shears::schema
