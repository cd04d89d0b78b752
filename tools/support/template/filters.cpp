// Jinja's filters and tests, with the `tojson` of `transformers`.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"
#include "tools/support/template/builtins.h"
#include "tools/support/template/strings.h"

namespace shears::jinja {
namespace {

using Type = Value::Type;

struct FilterCall {
  const std::string& name;
  const Value& subject;
  const Arguments& arguments;
  StepMeter& meter;

  bool is(std::string_view filter) const { return name == filter; }
  std::vector<Value> items() const {
    meter.charge_for_items(subject);
    return subject.iterate();
  }
  // For a result that is not put together from whole parts.
  Origin origin() const {
    return Value::list({subject, Value::list(arguments.positional), Value::list(arguments.named)})
        .origin();
  }
  // Without the first `count`, for the filter or the test that those name.
  Arguments arguments_after(size_t count) const {
    if (arguments.positional.size() < count) refuse("an argument is missing");
    const std::span rest = std::span(arguments.positional).subspan(count);
    return {{rest.begin(), rest.end()}, arguments.named};
  }
};

bool is_given(const Value& argument) { return !argument.is_missing() && !argument.is(Type::none); }

// `path` is an index, or names and indexes with dots between them. Without one it gives the item.
Value part_of(Value item, const Value& path, StepMeter& meter) {
  if (!path.is_string()) return is_given(path) ? item_of(item, path) : item;
  for (const std::string_view part : split(path.text(), ".")) {
    meter.charge(1 + item.items().size() + part.size());
    const std::string name(part);
    const bool is_index = !part.empty() && part.find_first_not_of("0123456789") == part.npos;
    item = item_of(item, is_index ? Value::integer(std::strtoll(name.c_str(), nullptr, 10))
                                  : Value::string(name));
  }
  return item;
}

// What each item is put in order or told apart by.
std::vector<Value> keys_of(const std::vector<Value>& items, const Value& path,
                           const Value& case_sensitive, StepMeter& meter) {
  std::vector<Value> keys;
  for (const Value& item : items) {
    const Value key = part_of(item, path, meter);
    const bool folds = key.is_string() && !case_sensitive.is_true();
    keys.push_back(folds ? Value::string(in_case(key.text(), LetterCase::lower)) : key);
  }
  return keys;
}

// ---- Of texts

std::string indent_of(const Value& width) {
  return (width.is_string() ? width : calculate("*", Value::string(" "), width)).text();
}

Value as_string(const Value& value) {
  return value.is_string() ? value : StringBuilder().append(value).finish();
}

Value as_string_method(const FilterCall& call) {
  return call_method(as_string(call.subject), call.is("trim") ? "strip" : call.name,
                     call.arguments);
}

Value replace_filter(const FilterCall& call) {
  const auto given = call.arguments.bind({"old", "new", "count"});
  const Value count = is_given(given[2]) ? given[2] : Value::integer(-1);
  return call_method(StringBuilder().append(call.subject).finish(), "replace",
                     {{as_string(given[0]), as_string(given[1]), count}});
}

Value string_filter(const FilterCall& call) {
  call.arguments.bind({});
  Value text = as_string(call.subject);
  if (call.is("string") || text.is(Type::markup)) return text;
  if (call.is("safe")) return StringBuilder().append(text).finish(Type::markup);
  return escape_html(text);
}

Value indent_filter(const FilterCall& call) {
  const auto given = call.arguments.bind({"width", "first", "blank"});
  const std::string indent = indent_of(given[0].otherwise(Value::integer(4)));
  const std::string text = call.subject.as_string() + '\n';
  std::string indented = given[1].is_true() ? indent : "";
  bool is_first = true;
  for (const std::string_view line : split_lines(text)) {
    if (!std::exchange(is_first, false)) {
      indented += '\n';
      if (given[2].is_true() || !line.empty()) indented += indent;
    }
    check_size((indented += line).size());
  }
  return Value::string_from(call.origin(), std::move(indented), call.subject.type());
}

Value tojson_filter(const FilterCall& call) {
  const auto given = call.arguments.bind({"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonLayout layout{.ascii = given[0].is_true(), .sorts_keys = given[3].is_true()};
  if (is_given(given[1])) {
    layout.indent = indent_of(given[1]);
    layout.comma = ",";
  }
  if (is_given(given[2])) {
    layout.comma = item_of(given[2], Value::integer(0)).as_string();
    layout.colon = item_of(given[2], Value::integer(1)).as_string();
  }
  return Value::string_from(call.origin(), to_json(call.subject, layout));
}

// ---- Of numbers

Value number_filter(const FilterCall& call) {
  const bool is_whole = call.is("int");
  const Value& subject = call.subject;
  if (subject.is(Type::undefined)) subject.refuse_to("is not a number");
  if (is_whole && subject.is_whole()) return Value::integer(subject.as_integer());
  const std::string text(strip(subject.is_string() ? subject.text() : "", Ends::both));
  char* end = nullptr;
  const double parsed = std::strtod(text.c_str(), &end);
  const bool is_decimal = !text.empty() && end == text.data() + text.size() &&
                          text.find_first_not_of("+-.eE0123456789") == text.npos;
  if (!is_decimal && !subject.is_number()) {
    return call.arguments.bind({"default"})[0].otherwise(is_whole ? Value::integer(0)
                                                                  : Value::real(0));
  }
  call.arguments.bind({"default"});
  const double value = is_decimal ? parsed : subject.as_real();
  if (!is_whole) return Value::real(value);
  if (!(std::abs(value) < 0x1p53)) refuse("a number is too large for the filter 'int'");
  return Value::integer(static_cast<int64_t>(value));
}

Value abs_filter(const FilterCall& call) {
  return calculate("*", call.subject,
                   Value::integer(std::signbit(call.subject.as_real()) ? -1 : 1));
}

// ---- Of sequences

Value default_filter(const FilterCall& call) {
  const auto given = call.arguments.bind({"default_value", "boolean"});
  const bool lacks =
      given[1].is_true() ? !call.subject.is_true() : call.subject.is(Type::undefined);
  return lacks ? given[0].otherwise(Value::string("")) : call.subject;
}

Value length_filter(const FilterCall& call) { return Value::count(call.subject.length()); }
Value list_filter(const FilterCall& call) { return Value::list(call.items()); }

Value first_or_last_filter(const FilterCall& call) {
  const std::vector<Value> items = call.items();
  if (items.empty()) return Value::undefined(call.name);
  return call.is("first") ? items.front() : items.back();
}

Value reverse_filter(const FilterCall& call) {
  const Value none = Value::none();
  if (call.subject.is_string()) return slice_of(call.subject, none, none, Value::integer(-1));
  const std::vector<Value> items = call.items();
  return Value::of(call.subject.is(Type::generator) ? Type::list : Type::generator,
                   {items.rbegin(), items.rend()});
}

Value items_filter(const FilterCall& call) {
  if (call.subject.is(Type::undefined)) return Value::of(Type::generator, {});
  if (!call.subject.is(Type::dict)) call.subject.refuse_to("has no keys");
  return Value::of(Type::generator, call_method(call.subject, "items", {}).iterate());
}

Value join_filter(const FilterCall& call) {
  const auto given = call.arguments.bind({"d", "attribute"});
  std::vector<Value> parts = call.items();
  for (Value& part : parts) part = as_string(part_of(part, given[1], call.meter));
  return call_method(StringBuilder().append(given[0]).finish(), "join",
                     {{Value::list(std::move(parts))}});
}

Value sum_filter(const FilterCall& call) {
  const auto given = call.arguments.bind({"attribute", "start"});
  Value sum = given[1].otherwise(Value::integer(0));
  for (const Value& item : call.items()) {
    call.meter.charge_for(sum = calculate("+", sum, part_of(item, given[0], call.meter)));
  }
  return sum;
}

Value map_filter(const FilterCall& call) {
  std::vector<Value> items = call.subject.is_true() ? call.items() : std::vector<Value>();
  for (Value& item : items) {
    if (call.arguments.positional.empty()) {
      const auto given = call.arguments.bind({"attribute", "default"});
      item = part_of(item, given[0], call.meter);
      if (item.is(Type::undefined) && is_given(given[1])) item = given[1];
      continue;
    }
    const std::string& filter = call.arguments.positional[0].as_string();
    if (filter == "map") refuse_unsupported("filter within 'map'", filter);
    item = apply_filter(filter, item, call.arguments_after(1), call.meter);
  }
  return Value::of(Type::generator, std::move(items));
}

Value select_filter(const FilterCall& call) {
  const std::vector<Value>& given = call.arguments.positional;
  const size_t paths = call.name.ends_with("attr") ? 1 : 0;
  const bool has_test = given.size() > paths;
  const Arguments rest = call.arguments_after(paths + (has_test ? 1 : 0));
  std::vector<Value> kept;
  for (const Value& item : call.subject.is_true() ? call.items() : std::vector<Value>()) {
    for (const Value& argument : given) call.meter.charge_for(argument);
    const Value part = paths > 0 ? part_of(item, given[0], call.meter) : item;
    const bool passes =
        has_test ? apply_test(given[paths].as_string(), part, rest) : part.is_true();
    if (passes == call.name.starts_with("select")) kept.push_back(item);
  }
  return Value::of(Type::generator, std::move(kept));
}

Value unique_filter(const FilterCall& call) {
  const auto given = call.arguments.bind({"case_sensitive", "attribute"});
  const std::vector<Value> items = call.items();
  const std::vector<Value> keys = keys_of(items, given[1], given[0], call.meter);
  call.meter.charge_for(call.subject, items.size());
  std::vector<Value> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (std::ranges::count(std::span(keys).first(i), keys[i]) == 0) kept.push_back(items[i]);
  }
  return Value::of(Type::generator, std::move(kept));
}

Value sorted(const FilterCall& call, const std::vector<Value>& items, const Value& path,
             const Value& case_sensitive, bool reversed) {
  const std::vector<Value> keys = keys_of(items, path, case_sensitive, call.meter);
  call.meter.charge_for(call.subject, std::bit_width(items.size()));
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::stable_sort(order, [&](size_t a, size_t b) {
    return keys[reversed ? b : a].is_less_than(keys[reversed ? a : b]);
  });
  std::vector<Value> result(items.size());
  std::ranges::transform(order, result.begin(), [&](size_t index) { return items[index]; });
  return Value::list(std::move(result));
}

Value sort_filter(const FilterCall& call) {
  const auto given = call.arguments.bind({"reverse", "case_sensitive", "attribute"});
  if (given[2].text().find(',') != std::string::npos)
    refuse("sorting by several attributes is not supported");
  return sorted(call, call.items(), given[2], given[1], given[0].is_true());
}

Value dictsort_filter(const FilterCall& call) {
  const auto given = call.arguments.bind({"case_sensitive", "by", "reverse"});
  if (!call.subject.is(Type::dict)) call.subject.refuse_to("has no keys");
  return sorted(call, items_filter(call).iterate(),
                Value::integer(given[1].text() == "value" ? 1 : 0), given[0], given[2].is_true());
}

Value min_or_max_filter(const FilterCall& call) {
  const auto given = call.arguments.bind({"case_sensitive", "attribute"});
  return item_of(sorted(call, call.items(), given[1], given[0], call.is("max")), Value::integer(0));
}

struct Filter {
  std::string_view name;
  Value (*apply)(const FilterCall&);
};

// clang-format off
constexpr Filter kFilters[] = {
    {"trim", as_string_method}, {"lower", as_string_method}, {"upper", as_string_method},
    {"capitalize", as_string_method}, {"replace", replace_filter}, {"indent", indent_filter},
    {"string", string_filter}, {"safe", string_filter}, {"escape", string_filter},
    {"e", string_filter}, {"tojson", tojson_filter},
    {"int", number_filter}, {"float", number_filter}, {"abs", abs_filter},
    {"default", default_filter}, {"d", default_filter}, {"length", length_filter},
    {"count", length_filter}, {"list", list_filter}, {"first", first_or_last_filter},
    {"last", first_or_last_filter}, {"reverse", reverse_filter}, {"items", items_filter},
    {"join", join_filter}, {"sum", sum_filter}, {"map", map_filter}, {"select", select_filter},
    {"selectattr", select_filter}, {"reject", select_filter}, {"rejectattr", select_filter},
    {"unique", unique_filter}, {"sort", sort_filter}, {"dictsort", dictsort_filter},
    {"min", min_or_max_filter}, {"max", min_or_max_filter}};

// The tests that are comparisons, by the names that they have beside their operators.
constexpr std::pair<std::string_view, std::string_view> kComparisons[] = {
    {"eq", "=="}, {"equalto", "=="}, {"ne", "!="}, {"lt", "<"}, {"lessthan", "<"}, {"le", "<="},
    {"gt", ">"}, {"greaterthan", ">"}, {"ge", ">="}, {"in", "in"}};

constexpr std::pair<std::string_view, Type> kTypeTests[] = {
    {"undefined", Type::undefined}, {"none", Type::none}, {"boolean", Type::boolean},
    {"integer", Type::integer}, {"float", Type::real}, {"mapping", Type::dict}};
// clang-format on

}  // namespace

Value apply_filter(const std::string& name, const Value& subject, const Arguments& arguments,
                   StepMeter& meter) {
  const Filter* filter = std::ranges::find(kFilters, name, &Filter::name);
  if (filter == std::end(kFilters)) refuse_unsupported("filter", name);
  if (filter->apply != length_filter || subject.is_string()) meter.charge_for(subject);
  for (const Value& argument : arguments.positional) meter.charge_for(argument);
  for (const Value& argument : arguments.named) meter.charge_for(argument);
  Value result = filter->apply({name, subject, arguments, meter});
  meter.charge_for(result);
  return result;
}

bool apply_test(const std::string& name, const Value& subject, const Arguments& arguments) {
  const auto other = [&] { return arguments.bind({"other"})[0]; };
  for (const auto& [word, symbol] : kComparisons) {
    if (name == word || name == symbol) return compare(symbol, subject, other());
  }
  if (name == "sameas") {
    if (!other().is(Type::none) && !other().is(Type::boolean)) other().refuse_to("has no identity");
    return subject.is(other().type()) && subject == other();
  }
  if (name == "divisibleby") return !calculate("%", subject, other()).is_true();

  arguments.bind({});
  for (const auto& [word, type] : kTypeTests) {
    if (name == word) return subject.is(type);
  }
  if (name == "defined") return !subject.is(Type::undefined);
  if (name == "true" || name == "false") {
    return subject.is(Type::boolean) && subject.is_true() == (name == "true");
  }
  if (name == "string") return subject.is_string();
  if (name == "number") return subject.is_number();
  if (name == "iterable") return subject.is_iterable();
  if (name == "sequence") {
    return subject.is_iterable() && !subject.is(Type::generator) && !subject.is(Type::view);
  }
  if (name == "odd" || name == "even") return (subject.as_integer() % 2 != 0) == (name == "odd");
  refuse_unsupported("test", name);
}

}  // namespace shears::jinja
