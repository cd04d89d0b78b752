#include "tools/support/schema/grammar.h"

#include <algorithm>

namespace shears::schema {

Grammar::Grammar(Effort& effort) : effort_(effort), shared_(effort) {
  add({.kind = Kind::never});
  add({.kind = Kind::end});
}

Node Grammar::add(const Step& step) {
  effort_.spend(3 * sizeof step);  // What a vector holds while it grows.
  steps_.push_back(step);
  return static_cast<Node>(steps_.size() - 1);
}

Node Grammar::bytes(uint8_t low, uint8_t high, Node next) {
  if (next == kNever) return kNever;
  return add({.kind = Kind::bytes, .low = low, .high = high, .next = next});
}

Node Grammar::text(std::string_view text, Node next) {
  for (size_t i = text.size(); i-- > 0;) next = bytes(text[i], text[i], next);
  return next;
}

Node Grammar::pattern(std::string_view pattern, Node next) {
  const size_t bar = pattern.find('|');
  const Node first = row(pattern.substr(0, bar), next);
  if (bar == std::string_view::npos) return first;
  return either(first, this->pattern(pattern.substr(bar + 1), next));
}

Node Grammar::row(std::string_view pattern, Node next) {
  if (pattern.empty()) return next;
  if (pattern[0] != '[') return bytes(pattern[0], pattern[0], row(pattern.substr(1), next));

  const size_t close = pattern.find(']', 2);  // A class may start with a bracket.
  next = row(pattern.substr(close + 1), next);
  Node any = kNever;
  for (size_t i = 1; i < close; ++i) {
    const char low = pattern[i];
    if (i + 2 < close && pattern[i + 1] == '-') i += 2;
    any = either(any, bytes(low, pattern[i], next));
  }
  return any;
}

Node Grammar::either(Node one, Node other) {
  if (one == kNever) return other;
  if (other == kNever) return one;
  return add({.kind = Kind::either, .next = one, .other = other});
}

Node Grammar::call(Node callee, Node next) {
  if (callee == kNever || next == kNever) return kNever;
  return add({.kind = Kind::call, .next = next, .other = callee});
}

Node Grammar::count(size_t bound, Node below, Node reached) {
  return add({.kind = Kind::count,
              .bound = static_cast<uint16_t>(bound),
              .next = reached,
              .other = below});
}

Node Grammar::counted(size_t total, Node next) { return count(total, next, next); }

// Two loops, however large the bounds: one for the units that must come, and one for those that
// may.
Node Grammar::repeat(size_t done, Length length, const std::function<Node(Node)>& unit, Node next) {
  Node optional = next;
  if (length.max > std::max(done, length.min)) {
    optional = add({.kind = Kind::either, .next = next});
    const Node more = unit(length.max == kUnbounded ? optional : count(length.max, optional, next));
    steps_[optional].other = more;
  }
  if (done >= length.min) return optional;

  const Node counter = count(length.min, kNever, optional);
  const Node required = unit(counter);
  steps_[counter].other = required;
  return required;
}

void append(Key& key, std::string_view text) {
  key.push_back(text.size());
  for (const char c : text) key.push_back(static_cast<uint8_t>(c));
}

}  // namespace shears::schema
