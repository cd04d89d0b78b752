#include "tools/support/schema/values.h"

#include <algorithm>
#include <array>

#include "tools/support/program/limits.h"

namespace shears::schema {
namespace {

constexpr std::string_view kHex = "[0-9a-fA-F]";
constexpr std::string_view kContinuation = "[\x80-\xbf]";

// What follows a backslash. Surrogates are left out, so that each escape is one code point.
Node escape(Grammar& grammar, Node next) {
  const Node two_more = grammar.pattern(kHex, grammar.pattern(kHex, next));
  const Node code = grammar.pattern("u[0-9a-cefA-CEF][0-9a-fA-F]|u[dD][0-7]", two_more);
  return grammar.either(grammar.pattern("[\"\\/bfnrt]", next), code);
}

// Well-formed UTF-8 beyond ASCII, but for the control characters U+0080 to U+009F.
Node wide_character(Grammar& grammar, Node next) {
  const Node one_more = grammar.pattern(kContinuation, next);
  const Node two_more = grammar.pattern(kContinuation, one_more);
  const Node two = grammar.either(grammar.pattern("\xc2[\xa0-\xbf]", next),
                                  grammar.pattern("[\xc3-\xdf]", one_more));
  const Node three = grammar.either(grammar.pattern("\xe0[\xa0-\xbf]|\xed[\x80-\x9f]", one_more),
                                    grammar.pattern("[\xe1-\xec\xee\xef]", two_more));
  const Node four =
      grammar.pattern("\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f]", two_more);
  return grammar.either(two, grammar.either(three, four));
}

Node character(Grammar& grammar, Node next) {
  const Node plain = grammar.pattern("[ !#-[]|[]-~]", next);  // Not a quote or a backslash.
  const Node escaped = grammar.text("\\", escape(grammar, next));
  return grammar.either(plain, grammar.either(escaped, wide_character(grammar, next)));
}

// A day that exists, in the years 1000 to 9999.
Node date(Grammar& grammar, Node next) {
  const Node to_28 = grammar.pattern("0[1-9]|1[0-9]|2[0-8]", next);
  const Node to_30 = grammar.either(to_28, grammar.pattern("29|30", next));
  const Node to_31 = grammar.either(to_30, grammar.text("31", next));
  const Node day = grammar.either(grammar.text("02-", to_28),
                                  grammar.either(grammar.pattern("0[469]-|11-", to_30),
                                                 grammar.pattern("0[13578]-|1[02]-", to_31)));
  const Node leap_day = grammar.text("-02-29", next);
  const Node leap_year =
      grammar.pattern("[1-9][0-9]", grammar.pattern("0[48]|[2468][048]|[13579][26]", leap_day));
  const Node leap_century = grammar.pattern("[2468][048]00|[13579][26]00", leap_day);
  return grammar.either(grammar.pattern("[1-9][0-9][0-9][0-9]-", day),
                        grammar.either(leap_year, leap_century));
}

Node hour_and_minute(Grammar& grammar, Node next) {
  return grammar.pattern("[01][0-9]|2[0-3]", grammar.pattern(":[0-5][0-9]", next));
}

// To the microsecond, and with the offset that RFC 3339 asks for.
Node time_of_day(Grammar& grammar, Node next) {
  const Node offset = grammar.either(grammar.text("Z", next),
                                     grammar.pattern("[+-]", hour_and_minute(grammar, next)));
  Node digits = kNever;
  for (size_t i = 0; i < 6; ++i) digits = grammar.bytes('0', '9', grammar.either(offset, digits));
  const Node fraction = grammar.either(offset, grammar.text(".", digits));
  return hour_and_minute(grammar, grammar.pattern(":[0-5][0-9]", fraction));
}

Node date_and_time(Grammar& grammar, Node next) {
  return date(grammar, grammar.text("T", time_of_day(grammar, next)));
}

Node uuid(Grammar& grammar, Node next) {
  for (size_t i = 36; i-- > 0;) {
    next = grammar.pattern(i == 8 || i == 13 || i == 18 || i == 23 ? "-" : kHex, next);
  }
  return next;
}

constexpr std::array<Format, 4> kFormats = {{{"date", {10, 10}, date},
                                             {"time", {9, 21}, time_of_day},
                                             {"date-time", {20, 32}, date_and_time},
                                             {"uuid", {36, 36}, uuid}}};

// Perhaps a space, and then perhaps a new line with its indent.
Node white_space(Grammar& grammar, Node next) {
  const Node space = grammar.shared({Grammar::space}, [&] {
    const auto blank = [&grammar](Node after) { return grammar.pattern("[ \t]", after); };
    const Node indent = grammar.repeat(0, {0, limits::kIndentBytes}, blank, kEnd);
    return grammar.pattern("| ", grammar.either(kEnd, grammar.text("\n", indent)));
  });
  return grammar.call(space, next);
}

// White space may follow a mark, and may come before no mark but a closing one.
Node mark(Grammar& grammar, std::string_view text, Node next) {
  return grammar.text(text, white_space(grammar, next));
}

Node build_array(Grammar& grammar, const std::vector<Node>& first, Node rest, Length length) {
  const Node bracket = grammar.text("]", kEnd);
  if (first.empty()) return mark(grammar, "[", bracket);

  const Node close = white_space(grammar, bracket);
  const auto another = [&](Node after) { return mark(grammar, ",", grammar.call(rest, after)); };
  Node next = grammar.repeat(first.size(), length, another, close);
  for (size_t i = first.size(); i-- > 0;) {
    next = grammar.call(first[i], grammar.counted(i + 1, next));
    if (i > 0) next = mark(grammar, ",", next);
    if (i >= length.min) next = grammar.either(next, i > 0 ? close : bracket);
  }
  return mark(grammar, "[", next);
}

Node build_object(Grammar& grammar, const std::vector<Member>& members) {
  Node brace = grammar.text("}", kEnd);  // While no later member is required.
  Node later = kNever;                   // Any member that may come next.
  for (size_t i = members.size(); i-- > 0;) {
    const Member& member = members[i];
    const Node after = grammar.either(mark(grammar, ",", later), white_space(grammar, brace));
    const Node value = mark(grammar, ":", grammar.call(member.value, after));
    if (member.required) brace = later = kNever;
    later = grammar.either(grammar.text(member.name, value), later);
  }
  return mark(grammar, "{", grammar.either(later, brace));
}

Node build_dictionary(Grammar& grammar, Node value) {
  const Node brace = grammar.text("}", kEnd);
  if (value == kNever) return mark(grammar, "{", brace);

  Node member = kNever;
  const auto another = [&](Node after) {
    member = quoted_text(grammar, {}, mark(grammar, ":", grammar.call(value, after)));
    return mark(grammar, ",", member);
  };
  // With no bounds it builds one member, which serves as the first as well.
  grammar.repeat(0, {}, another, white_space(grammar, brace));
  return mark(grammar, "{", grammar.either(member, brace));
}

}  // namespace

const Format* find_format(std::string_view name) {
  for (const Format& format : kFormats) {
    if (format.name == name) return &format;
  }
  return nullptr;
}

Node quoted_text(Grammar& grammar, Length length, Node next) {
  if (length.min > length.max || next == kNever) return kNever;
  const auto unit = [&grammar](Node after) { return character(grammar, after); };
  return grammar.text("\"", grammar.repeat(0, length, unit, grammar.text("\"", next)));
}

Node string_value(Grammar& grammar, Length length) {
  return grammar.shared({Grammar::string, length.min, length.max},
                        [&] { return quoted_text(grammar, length, kEnd); });
}

Node formatted_value(Grammar& grammar, const Format& format) {
  Key key = {Grammar::format};
  append(key, format.name);
  return grammar.shared(
      key, [&] { return grammar.text("\"", format.build(grammar, grammar.text("\"", kEnd))); });
}

Node literal_value(Grammar& grammar, std::string_view json) {
  Key key = {Grammar::literal};
  append(key, json);
  return grammar.shared(key, [&] { return grammar.text(json, kEnd); });
}

Node array_value(Grammar& grammar, std::vector<Node> first, Node rest, Length length) {
  if (first.empty()) first.push_back(rest);  // The first item differs: it has no comma.
  const size_t possible = std::ranges::find(first, kNever) - first.begin();
  if (possible < first.size() || rest == kNever) length.max = std::min(length.max, possible);
  if (length.min > length.max) return kNever;
  first.resize(std::min(first.size(), length.max));

  Key key = {Grammar::array, length.min, length.max, rest};
  for (const Node item : first) key.push_back(item);
  return grammar.shared(key, [&] { return build_array(grammar, first, rest, length); });
}

Node object_value(Grammar& grammar, const std::vector<Member>& members) {
  Key key = {Grammar::object};
  for (const Member& member : members) {
    append(key, member.name);
    key.push_back(member.value);
    key.push_back(member.required);
  }
  return grammar.shared(key, [&] { return build_object(grammar, members); });
}

Node dictionary_value(Grammar& grammar, Node value) {
  return grammar.shared({Grammar::dictionary, value},
                        [&] { return build_dictionary(grammar, value); });
}

}  // namespace shears::schema
