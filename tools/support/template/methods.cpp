// The methods of strings, lists and dicts.
#include <algorithm>
#include <utility>

#include "tools/support/files/characters.h"
#include "tools/support/template/builtins.h"
#include "tools/support/template/strings.h"

namespace shears::jinja {
namespace {

using Type = Value::Type;

// All that Python has, since an attribute of such a name is no key, and is defined.
constexpr std::string_view kStringMethods =
    " capitalize casefold center count encode endswith expandtabs find format format_map index "
    "isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace "
    "istitle isupper join ljust lower lstrip maketrans partition removeprefix removesuffix replace "
    "rfind rindex rjust rpartition rsplit rstrip split splitlines startswith strip swapcase title "
    "translate upper zfill ";
constexpr std::string_view kArrayMethods = " copy count index ";
constexpr std::string_view kDictMethods = " copy fromkeys get items keys values ";
constexpr std::string_view kLoopMethods = " changed cycle ";

std::optional<std::string_view> string_unless_none(const Value& value) {
  if (value.is_missing() || value.is(Type::none)) return std::nullopt;
  return value.as_string();
}

// Only fields without a format of their own: {}, {0} and {name}.
Value format(const Value& subject, const Arguments& arguments) {
  std::string_view pattern = subject.text();
  const Value named = Value::dict(arguments.named);
  const Value positional = Value::list(arguments.positional);
  StringBuilder text;
  for (int64_t next = 0; !pattern.empty();) {
    const bool is_escaped = pattern.starts_with("{{") || pattern.starts_with("}}");
    if (is_escaped || (pattern[0] != '{' && pattern[0] != '}')) {
      text.append(subject, pattern.substr(0, 1));
      pattern.remove_prefix(is_escaped ? 2 : 1);
      continue;
    }
    const size_t end = pattern.find('}');
    if (end == 0 || end == pattern.npos) refuse("a format has a single bracket");
    const std::string field(pattern.substr(1, end - 1));
    const bool is_index = field.size() == 1 && field[0] >= '0' && field[0] <= '9';
    const std::optional<Value> value =
        field.empty() || is_index
            ? item_of(positional, Value::integer(is_index ? field[0] - '0' : next++))
            : named.find(Value::string(field));
    if (!value || value->is(Type::undefined)) refuse_unsupported("field", "{" + field + "}");
    text.append(*value);
    pattern.remove_prefix(end + 1);
  }
  return text.finish();
}

// A string that is marked safe stays so.
Value call_string_method(const Value& subject, const std::string& name,
                         const Arguments& arguments) {
  const std::string_view text = subject.text();
  if (name == "strip" || name == "lstrip" || name == "rstrip") {
    const Ends ends = name[0] == 'l' ? Ends::start : name[0] == 'r' ? Ends::end : Ends::both;
    return subject.substring(strip(text, ends, string_unless_none(arguments.bind({"chars"})[0])));
  }
  if (name == "lower" || name == "upper" || name == "capitalize") {
    arguments.bind({});
    using enum LetterCase;
    const LetterCase wanted = name == "lower" ? lower : name == "upper" ? upper : capitalized;
    return Value::string_from(subject.origin(), in_case(text, wanted), subject.type());
  }
  if (name == "startswith" || name == "endswith") {
    const Value given = arguments.bind({"affix"})[0];
    const std::span<const Value> affixes =
        given.is(Type::tuple) ? given.items() : std::span(&given, 1);
    return Value::boolean(std::ranges::any_of(affixes, [&](const Value& affix) {
      return name[0] == 's' ? text.starts_with(affix.as_string())
                            : text.ends_with(affix.as_string());
    }));
  }
  if (name == "split" || name == "splitlines") {
    const auto given = name == "split" ? arguments.bind({"sep", "maxsplit"}) : arguments.bind({});
    std::vector<Value> parts;
    for (const std::string_view part :
         given.empty() ? split_lines(text)
                       : split(text, string_unless_none(given[0]),
                               given[1].otherwise(Value::integer(-1)).as_integer())) {
      parts.push_back(subject.substring(part));
    }
    return Value::list(std::move(parts));
  }
  if (name == "find") {
    const size_t at = find_text(text, arguments.bind({"sub"})[0].as_string());
    return at == text.npos ? Value::integer(-1)
                           : Value::count(count_characters(text.substr(0, at)));
  }
  if (name == "count")
    return Value::count(split(text, arguments.bind({"sub"})[0].as_string()).size() - 1);

  // These would escape their arguments.
  if (subject.is(Type::markup)) refuse_unsupported("method of a safe string", name);
  if (name == "replace") {
    const auto given = arguments.bind({"old", "new", "count"});
    return replace(subject, given[0].as_string(), given[1],
                   given[2].otherwise(Value::integer(-1)).as_integer());
  }
  if (name == "format") return format(subject, arguments);
  if (name != "join") refuse_unsupported("method", name);
  StringBuilder joined;
  Value separator = Value::string("");
  for (const Value& part : arguments.bind({"iterable"})[0].iterate()) {
    joined.append(std::exchange(separator, subject)).append(part, part.as_string());
  }
  return joined.finish();
}

Value call_dict_method(const Value& dict, const std::string& name, const Arguments& arguments) {
  if (name == "get") {
    const auto given = arguments.bind({"key", "default"});
    return dict.find(given[0]).value_or(given[1].otherwise(Value::none()));
  }
  if (name != "items" && name != "keys" && name != "values") refuse_unsupported("method", name);
  arguments.bind({});
  std::vector<Value> found;
  for (size_t i = 0; i < dict.items().size(); i += 2) {
    const Value& key = dict.items()[i];
    const Value& value = dict.items()[i + 1];
    found.push_back(name == "keys"     ? key
                    : name == "values" ? value
                                       : Value::of(Type::tuple, {key, value}));
  }
  return Value::of(Type::view, std::move(found));
}

}  // namespace

bool has_method(const Value& subject, std::string_view name) {
  const std::string_view names = subject.is_string()      ? kStringMethods
                                 : subject.is_array()     ? kArrayMethods
                                 : subject.is(Type::dict) ? kDictMethods
                                 : subject.is(Type::loop) ? kLoopMethods
                                                          : "";
  return name.find(' ') == name.npos && names.find(' ' + std::string(name) + ' ') != names.npos;
}

Value call_method(const Value& subject, const std::string& name, const Arguments& arguments) {
  if (subject.is_string()) return call_string_method(subject, name, arguments);
  if (name == "copy") return subject;
  if (subject.is(Type::dict)) return call_dict_method(subject, name, arguments);
  if (name == "cycle" && !arguments.positional.empty()) {
    return arguments.positional[static_cast<size_t>(subject.index()) % arguments.positional.size()];
  }
  if (name != "count" && name != "index") refuse_unsupported("method", name);
  const Value wanted = arguments.bind({"value"})[0];
  if (name == "count") return Value::integer(std::ranges::count(subject.items(), wanted));
  if (!subject.contains(wanted)) refuse("index() does not find its value");
  return Value::integer(std::ranges::find(subject.items(), wanted) - subject.items().begin());
}

}  // namespace shears::jinja
