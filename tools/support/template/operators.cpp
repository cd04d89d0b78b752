// Arithmetic, comparisons, attributes, items and slices.
#include <algorithm>
#include <cmath>

#include "tools/support/program/limits.h"
#include "tools/support/template/builtins.h"
#include "tools/support/template/strings.h"

namespace shears::jinja {
namespace {

using Type = Value::Type;

// Python's have no bound, so one that overflows is refused. Its division rounds down.
Value calculate_whole(std::string_view symbol, int64_t left, int64_t right) {
  int64_t result = 1;
  bool overflows = false;
  if (symbol == "+") overflows = __builtin_add_overflow(left, right, &result);
  if (symbol == "-") overflows = __builtin_sub_overflow(left, right, &result);
  if (symbol == "*") overflows = __builtin_mul_overflow(left, right, &result);
  if (symbol == "**") {
    // After 64 factors, only a base of -1, 0 or 1 has not overflowed.
    for (int64_t i = 0; i < std::min(right, 64 + right % 2); ++i) {
      overflows |= __builtin_mul_overflow(result, left, &result);
    }
  }
  if (symbol == "//" || symbol == "%") {
    if (right == -1) return calculate_whole("*", left, symbol == "%" ? 0 : -1);
    const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
    result = symbol == "%" ? left % right + (rounded_up ? right : 0)
                           : left / right - (rounded_up ? 1 : 0);
  }
  if (overflows) refuse("an integer does not fit in 64 bits");
  return Value::integer(result);
}

Value calculate_numbers(std::string_view symbol, const Value& left, const Value& right) {
  const double a = left.as_real();
  const double b = right.as_real();
  if (b == 0 && (symbol[0] == '/' || symbol == "%")) refuse("it divides by zero");
  if (left.is_whole() && right.is_whole() && symbol != "/" && (symbol != "**" || b >= 0)) {
    return calculate_whole(symbol, left.as_integer(), right.as_integer());
  }
  if (symbol == "//" || symbol == "%")
    refuse_unsupported("operator on floats", std::string(symbol));
  if (symbol == "+" || symbol == "-") return Value::real(symbol == "+" ? a + b : a - b);
  return Value::real(symbol == "*" ? a * b : symbol == "/" ? a / b : std::pow(a, b));
}

Value join_sequences(const Value& left, const Value& right) {
  if (left.is_array()) {
    if (right.type() != left.type())
      right.refuse_to("cannot be added to a list or tuple of a different type");
    std::vector<Value> items = left.iterate();
    items.insert(items.end(), right.items().begin(), right.items().end());
    return Value::of(left.type(), std::move(items));
  }
  if (!right.is_string()) right.refuse_to("cannot be added to a string");
  const Type type = left.type() == right.type() ? left.type() : Type::markup;
  const auto part = [&](const Value& given) { return given.is(type) ? given : escape_html(given); };
  return StringBuilder().append(part(left)).append(part(right)).finish(type);
}

Value repeat(const Value& sequence, int64_t times) {
  if (!sequence.is_true()) return sequence;
  times = std::clamp<int64_t>(times, 0, INT32_MAX);
  check_size(static_cast<uint64_t>(times) * (sequence.weight() - limits::kTemplateStepBytes));
  StringBuilder text;
  std::vector<Value> items;
  for (; times > 0; --times) {
    if (sequence.is_string()) text.append(sequence);
    items.insert(items.end(), sequence.items().begin(), sequence.items().end());
  }
  return sequence.is_string() ? text.finish(sequence.type())
                              : Value::of(sequence.type(), std::move(items));
}

std::optional<Value> loop_attribute(const Value& loop, const std::string& name) {
  const std::span<const Value> items = loop.items()[0].items();
  const auto index = static_cast<size_t>(loop.index());
  if (name == "index" || name == "index0") return Value::count(index + (name == "index" ? 1 : 0));
  if (name == "revindex") return Value::count(items.size() - index);
  if (name == "revindex0") return Value::count(items.size() - index - 1);
  if (name == "first") return Value::boolean(index == 0);
  if (name == "last") return Value::boolean(index + 1 == items.size());
  if (name == "length") return Value::count(items.size());
  if (name == "depth" || name == "depth0") return Value::count(name == "depth" ? 1 : 0);
  if (name == "previtem" && index > 0) return items[index - 1];
  if (name == "nextitem" && index + 1 < items.size()) return items[index + 1];
  return std::nullopt;
}

bool is_indexed(const Value& subject) { return subject.is_array() || subject.is_string(); }

}  // namespace

Value calculate(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "~") return StringBuilder().append(left).append(right).finish();
  if (symbol == "+" && is_indexed(left)) return join_sequences(left, right);
  if (symbol == "*" && is_indexed(left)) return repeat(left, right.as_integer());
  if (symbol == "*" && is_indexed(right)) return repeat(right, left.as_integer());
  if (symbol == "%" && left.is_string()) refuse_unsupported("operator on strings", "%");
  return calculate_numbers(symbol, left, right);
}

bool compare(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==" || symbol == "!=") return (left == right) == (symbol == "==");
  if (symbol.ends_with("in")) return right.contains(left) == (symbol == "in");
  const bool is_strict = symbol[0] == '<' ? left.is_less_than(right) : right.is_less_than(left);
  return is_strict || (symbol.ends_with('=') && left == right);
}

Value attribute_of(const Value& subject, const std::string& name) {
  if (subject.is(Type::undefined)) subject.refuse_to("has no attributes");
  if (has_method(subject, name)) return Value::of(Type::function, {subject}, name);
  const std::optional<Value> found =
      subject.is(Type::loop) ? loop_attribute(subject, name) : subject.find(Value::string(name));
  return found ? *found : Value::undefined(name);
}

Value item_of(const Value& subject, const Value& key) {
  if (std::optional<Value> found = subject.find(key)) return *found;
  if (key.is_string() || subject.is(Type::undefined)) return attribute_of(subject, key.text());
  if (subject.is(Type::view)) subject.refuse_to("cannot be indexed");
  if (key.is_whole() && is_indexed(subject)) {
    const auto length = static_cast<int64_t>(subject.length());
    const int64_t index = key.as_integer() + (key.as_integer() < 0 ? length : 0);
    if (index >= 0 && index < length) {
      if (subject.is_array()) return subject.items()[static_cast<size_t>(index)];
      return slice_of(subject, Value::integer(index), Value::integer(index + 1), Value::none());
    }
  }
  return Value::undefined(key.is_whole() ? "item " + to_text(key) : "an item");
}

Value slice_of(const Value& subject, const Value& start, const Value& stop, const Value& step) {
  if (!is_indexed(subject)) subject.refuse_to("cannot be sliced");
  // Where each character starts, and where the last ends.
  std::vector<uint32_t> offsets{0};
  for (std::string_view rest = subject.text(); !rest.empty();) {
    offsets.push_back(offsets.back() + static_cast<uint32_t>(pop_character(rest).size()));
  }
  const auto length = static_cast<int64_t>(subject.items().size() + offsets.size() - 1);
  const int64_t stride =
      step.is(Type::none) ? 1 : std::clamp<int64_t>(step.as_integer(), INT32_MIN, INT32_MAX);
  if (stride == 0) refuse("a slice has a step of zero");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool is_start) {
    if (given.is(Type::none)) return lowest + (is_start == (stride > 0) ? 0 : length);
    const int64_t index = given.as_integer();
    return std::clamp(index < 0 ? index + length : index, lowest, lowest + length);
  };
  const std::string_view whole = subject.text();
  StringBuilder text;
  std::vector<Value> items;
  const int64_t end = bound(stop, false);
  for (int64_t i = bound(start, true); stride > 0 ? i < end : i > end; i += stride) {
    const auto at = static_cast<size_t>(i);
    if (subject.is_array()) {
      items.push_back(subject.items()[at]);
    } else {
      text.append(subject, whole.substr(offsets[at], offsets[at + 1] - offsets[at]));
    }
  }
  return subject.is_array() ? Value::of(subject.type(), std::move(items))
                            : text.finish(subject.type());
}

}  // namespace shears::jinja
