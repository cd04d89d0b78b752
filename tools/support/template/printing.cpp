// Turns values into text, as Python's str(), repr() and json.dumps() do, and JSON into values.
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "runtime/base/utf8.h"
#include "tools/support/files/json.h"
#include "tools/support/template/value.h"

namespace shears::jinja {
namespace {

using Type = Value::Type;

template <class... Numbers>
std::string formatted(const char* format, Numbers... numbers) {
  std::array<char, 48> text{};
  std::snprintf(text.data(), text.size(), format, numbers...);
  return text.data();
}

// The fewest digits that give the same number again.
std::string real_text(double value) {
  if (!std::isfinite(value)) refuse("a float is not finite");
  int decimals = 0;
  while (std::strtod(formatted("%.*e", decimals, value).c_str(), nullptr) != value) ++decimals;
  std::string scientific = formatted("%.*e", decimals, value);
  const int exponent = std::stoi(scientific.substr(scientific.find('e') + 1));
  if (exponent < -4 || exponent >= 16) return scientific;
  return formatted("%.*f", std::max(decimals - exponent, 1), value);
}

bool is_printable(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

// `escape` gives what stands for a character that has no short escape, or nothing for itself.
template <class Escape>
void put_quoted(std::string& out, std::string_view text, char quote, Escape escape) {
  constexpr std::string_view kPlain = "\n\r\t\\";
  constexpr std::string_view kEscaped = "nrt\\";
  out += quote;
  while (!text.empty()) {
    const Utf8Char next = read_utf8(text);
    if (const size_t known = kPlain.find(text[0]); known != kPlain.npos || text[0] == quote) {
      out += {'\\', text[0] == quote ? quote : kEscaped[known]};
    } else {
      const std::string escaped = escape(next.whole() ? next.code : U'\ufffd');
      out += escaped.empty() ? text.substr(0, next.size) : escaped;
    }
    text.remove_prefix(next.size);
  }
  out += quote;
}

void put_repr(std::string& out, const Value& value) {
  check_size(out.size());
  if (value.is(Type::string)) {
    const auto has = [&](char c) { return value.text().find(c) != std::string::npos; };
    return put_quoted(out, value.text(), has('\'') && !has('"') ? '"' : '\'', [](unsigned code) {
      const char* format = code < 0x100 ? "\\x%02x" : code < 0x10000 ? "\\u%04x" : "\\U%08x";
      return is_printable(code) ? "" : formatted(format, code);
    });
  }
  if (value.is(Type::markup)) value.refuse_to("that is marked safe cannot be printed in a list");
  if (!value.is_array() && !value.is(Type::dict)) {
    out += value.is(Type::undefined) ? "Undefined" : to_text(value);
    return;
  }
  const char* brackets = value.is(Type::list) ? "[]" : value.is(Type::tuple) ? "()" : "{}";
  out += brackets[0];
  for (size_t i = 0; i < value.items().size(); ++i) {
    if (i > 0) out += value.is(Type::dict) && i % 2 == 1 ? ": " : ", ";
    put_repr(out, value.items()[i]);
  }
  if (value.is(Type::tuple) && value.items().size() == 1) out += ',';
  out += brackets[1];
}

void put_json_string(std::string& out, std::string_view text, bool ascii) {
  put_quoted(out, text, '"', [&](unsigned code) -> std::string {
    if (code == '\b' || code == '\f') return code == '\b' ? "\\b" : "\\f";
    if (code >= ' ' && (code <= '~' || !ascii)) return "";
    if (code < 0x10000) return formatted("\\u%04x", code);
    return formatted("\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
  });
}

std::string json_scalar(const Value& value) {
  if (value.is(Type::none)) return "null";
  if (value.is(Type::boolean)) return value.is_true() ? "true" : "false";
  if (!value.is_number()) value.refuse_to("cannot be written as JSON");
  return to_text(value);
}

void put_json(std::string& out, const Value& value, const JsonLayout& layout, size_t depth) {
  if (value.is_string()) return put_json_string(out, value.text(), layout.ascii);
  const bool is_dict = value.is(Type::dict);
  if (!is_dict && !value.is_array()) {
    out += json_scalar(value);
    return;
  }
  const auto start_line = [&](size_t levels) {
    if (layout.indent) out += '\n';
    for (size_t i = 0; layout.indent && i < levels; ++i) check_size((out += *layout.indent).size());
    check_size(out.size());
  };
  std::vector<const Value*> members;
  for (size_t i = 0; i < value.items().size(); i += is_dict ? 2 : 1) {
    members.push_back(&value.items()[i]);
  }
  if (is_dict && layout.sorts_keys) {
    std::ranges::stable_sort(members, [](auto* a, auto* b) { return a->is_less_than(*b); });
  }
  out += is_dict ? '{' : '[';
  for (const Value* member : members) {
    if (member != members.front()) out += layout.comma;
    start_line(depth + 1);
    if (is_dict) {
      put_json_string(out, member->is_string() ? member->text() : json_scalar(*member),
                      layout.ascii);
      out += layout.colon;
    }
    put_json(out, member[is_dict ? 1 : 0], layout, depth + 1);
  }
  if (!members.empty()) start_line(depth);
  out += is_dict ? '}' : ']';
}

}  // namespace

std::string to_text(const Value& value) {
  if (value.is_string()) return value.text();
  if (value.is(Type::undefined)) return "";
  if (value.is(Type::none)) return "None";
  if (value.is(Type::boolean)) return value.is_true() ? "True" : "False";
  if (value.is(Type::integer)) return std::to_string(value.as_integer());
  if (value.is(Type::real)) return real_text(value.as_real());
  // Python would print an address.
  if (!value.is_array() && !value.is(Type::dict)) value.refuse_to("cannot be printed");
  std::string text;
  put_repr(text, value);
  return text;
}

std::string to_json(const Value& value, const JsonLayout& layout) {
  std::string text;
  put_json(text, value, layout, 0);
  return text;
}

Value from_json(std::string_view text, const std::string& source, Origin origin) {
  return from_json(parse_ordered_json(text, source), origin);
}

Value from_json(const nlohmann::ordered_json& json, Origin origin) {
  if (json.is_null()) return Value::none();
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  const bool is_huge = json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX;
  if (json.is_number_float() || is_huge) return Value::real(json.get<double>());
  if (json.is_number()) return Value::integer(json.get<int64_t>());
  if (json.is_string()) return Value::string_from(origin, json.get<std::string>());
  std::vector<Value> items;
  for (auto member = json.begin(); member != json.end(); ++member) {
    if (json.is_object()) items.push_back(Value::string_from(origin, member.key()));
    items.push_back(from_json(*member, origin));
  }
  return Value::of(json.is_object() ? Type::dict : Type::list, std::move(items));
}

}  // namespace shears::jinja
