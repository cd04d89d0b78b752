#include "tools/support/template/value.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "tools/support/files/characters.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"
#include "tools/support/template/strings.h"

namespace shears::jinja {

struct Value::Body {
  std::string text;
  std::vector<Value> items;
  size_t weight = 0;
  size_t depth = 0;
  std::vector<Span> spans{};
  Origin origin = kNoOrigin;
  mutable bool is_spent = false;  // Of a generator.
};

void refuse(const std::string& reason) { throw Failure(reason); }

void check_size(uint64_t bytes) {
  if (bytes <= limits::kTemplateValueBytes) return;
  refuse(std::string("a value is larger than ") + SizeText(limits::kTemplateValueBytes).c_str());
}

Value Value::real(double value) { return {Type::real, std::bit_cast<int64_t>(value)}; }

Value Value::dict(const std::vector<Value>& items) {
  if (items.size() / 2 > limits::kOrderedMembers) {
    refuse("a dict has more than " + std::to_string(limits::kOrderedMembers) + " keys");
  }
  std::vector<Value> unique;
  for (size_t given = 0; given < items.size(); given += 2) {
    size_t place = 0;
    while (place < unique.size() && unique[place] != items[given]) place += 2;
    if (place == unique.size()) unique.insert(unique.end(), 2, items[given]);
    unique[place + 1] = items[given + 1];
  }
  return of(Type::dict, std::move(unique));
}

Value Value::of(Type type, std::vector<Value> items, std::string text, int64_t integer) {
  uint64_t weight = text.size();
  size_t depth = 0;
  Origin origin = kNoOrigin;
  for (const Value& item : items) {
    if (origin == kNoOrigin) origin = item.origin();
    weight += item.weight();
    if (item.body_) depth = std::max(depth, item.body_->depth + 1);
  }
  check_size(weight);
  if (depth > limits::kTemplateValueDepth) {
    refuse("a value is more than " + std::to_string(limits::kTemplateValueDepth) + " levels deep");
  }
  Value value(type, integer);
  value.body_ = std::make_shared<const Body>(
      Body{std::move(text), std::move(items), static_cast<size_t>(weight), depth, {}, origin});
  return value;
}

Value Value::string_from(Origin origin, std::string text, Type type) {
  if (origin == kNoOrigin) return of(type, {}, std::move(text));
  return StringBuilder().append(text, origin).finish(type);
}

std::span<const Span> Value::spans() const {
  return body_ ? body_->spans : std::span<const Span>();
}

Origin Value::origin() const { return body_ ? body_->origin : kNoOrigin; }

Value Value::substring(std::string_view part) const {
  return StringBuilder().append(*this, part).finish(type_);
}

const std::string& Value::text() const {
  static const std::string empty;
  return body_ ? body_->text : empty;
}

std::span<const Value> Value::items() const {
  return body_ ? body_->items : std::span<const Value>();
}

size_t Value::weight() const { return limits::kTemplateStepBytes + (body_ ? body_->weight : 0); }

bool Value::is_iterable() const {
  return is(Type::undefined) || (type_ >= Type::string && type_ <= Type::dict);
}

bool Value::is_true() const {
  if (is(Type::undefined) || is(Type::none)) return false;
  if (is_number()) return as_real() != 0;
  if (is_string()) return !text().empty();
  return !is_iterable() || is(Type::generator) || !items().empty();
}

void Value::refuse_to(const std::string& complaint) const {
  constexpr const char* kNames[] = {"",        "none",       "a boolean",   "an integer",
                                    "a float", "a string",   "a string",    "a list",
                                    "a tuple", "a view",     "a generator", "a dict",
                                    "a loop",  "a function", "a macro",     "a namespace"};
  if (is_missing()) refuse("an argument is missing");
  if (is(Type::undefined)) refuse(std::string("'") + Printable(text()).c_str() + "' is undefined");
  refuse(kNames[static_cast<size_t>(type_)] + (" " + complaint));
}

int64_t Value::as_integer() const {
  if (!is_whole()) refuse_to("stands where an integer is needed");
  return integer_;
}

double Value::as_real() const {
  if (!is_number()) refuse_to("stands where a number is needed");
  return is_whole() ? static_cast<double>(integer_) : std::bit_cast<double>(integer_);
}

const std::string& Value::as_string() const {
  if (!is_string()) refuse_to("stands where a string is needed");
  return text();
}

std::vector<Value> Value::iterate() const {
  if (!is_iterable()) refuse_to("cannot be iterated");
  std::vector<Value> found;
  if (is_string()) {
    check_size(uint64_t{text().size()} * limits::kTemplateStepBytes);
    for (std::string_view rest = text(); !rest.empty();) {
      found.push_back(StringBuilder().append(*this, pop_character(rest)).finish());
    }
  }
  if (is(Type::generator) && std::exchange(body_->is_spent, true)) return found;
  for (size_t i = 0; i < items().size(); i += is(Type::dict) ? 2 : 1) found.push_back(items()[i]);
  return found;
}

size_t Value::length() const {
  if (!is_iterable() || is(Type::generator)) refuse_to("has no length");
  return is_string() ? count_characters(text()) : items().size() / (is(Type::dict) ? 2 : 1);
}

std::optional<Value> Value::find(const Value& key) const {
  for (size_t i = 0; is(Type::dict) && i < items().size(); i += 2) {
    if (items()[i] == key) return items()[i + 1];
  }
  return std::nullopt;
}

bool Value::operator==(const Value& other) const {
  if (is_whole() && other.is_whole()) return integer_ == other.integer_;
  if (is_number() && other.is_number()) return as_real() == other.as_real();
  if (is_string() && other.is_string()) return text() == other.text();
  if (type_ != other.type_) return false;
  if (is(Type::view)) refuse_to("cannot be compared");
  if (is_array()) return std::ranges::equal(items(), other.items());
  if (!is(Type::dict)) {
    return is(Type::undefined) || (integer_ == other.integer_ && body_ == other.body_);
  }
  if (items().size() != other.items().size()) return false;
  for (size_t i = 0; i < items().size(); i += 2) {
    if (other.find(items()[i]) != items()[i + 1]) return false;
  }
  return true;
}

bool Value::is_less_than(const Value& other) const {
  if (is_whole() && other.is_whole()) return integer_ < other.integer_;
  if (is_number()) return as_real() < other.as_real();
  if (is_string()) return text() < other.as_string();
  if (!is_array() || type_ != other.type_) refuse_to("cannot be ordered against the other operand");
  const auto [ours, theirs] = std::ranges::mismatch(items(), other.items());
  return theirs != other.items().end() && (ours == items().end() || ours->is_less_than(*theirs));
}

bool Value::contains(const Value& item) const {
  if (is_string()) return find_text(text(), item.as_string()) != std::string_view::npos;
  return std::ranges::count(iterate(), item) > 0;
}

StringBuilder& StringBuilder::append(const Value& value) {
  return value.is_string() ? append(value, value.text()) : append(to_text(value), value.origin());
}

StringBuilder& StringBuilder::append(std::string_view text, Origin origin) {
  if (is_bounded_) check_size(uint64_t{weight()} + text.size());
  const auto begin = static_cast<uint32_t>(text_.size());
  text_ += text;
  if (origin != kNoOrigin) add({begin, static_cast<uint32_t>(text_.size()), origin});
  return *this;
}

StringBuilder& StringBuilder::append(const Value& string, std::string_view part) {
  // All that is left of a blank message is where it stands.
  if (part.empty()) return append(part, string.spans().size() == 1 ? string.origin() : kNoOrigin);
  const auto base = static_cast<uint32_t>(text_.size());
  const auto begin = static_cast<uint32_t>(part.data() - string.text().data());
  const auto end = static_cast<uint32_t>(begin + part.size());
  append(part);
  const std::span<const Span> spans = string.spans();
  for (auto span = std::ranges::lower_bound(spans, begin, {}, &Span::end);
       span != spans.end() && span->begin <= end; ++span) {
    const uint32_t first = std::max(span->begin, begin);
    const uint32_t last = std::min(span->end, end);
    if (first < last || span->begin == span->end) {
      add({base + first - begin, base + last - begin, span->origin});
    }
  }
  return *this;
}

void StringBuilder::add(Span span) {
  if (spans_.empty() || spans_.back().end != span.begin || spans_.back().origin != span.origin) {
    return spans_.push_back(span);
  }
  spans_.back().end = span.end;
}

Value StringBuilder::finish(Value::Type type) {
  const size_t bytes = weight();
  check_size(bytes);
  const Origin origin = spans_.empty() ? kNoOrigin : spans_[0].origin;
  Value value(type, 0);
  value.body_ = std::make_shared<const Value::Body>(
      Value::Body{std::exchange(text_, {}), {}, bytes, 0, std::exchange(spans_, {}), origin});
  return value;
}

}  // namespace shears::jinja
