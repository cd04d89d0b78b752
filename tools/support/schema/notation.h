// How a value is written. That is JSON, except for the arguments of some families' tool calls.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace shears::schema {

// The punctuation of an object. A space in it stands for any white space.
struct Punctuation {
  std::string_view open = "{ ";
  std::string_view before_name{};
  std::string_view colon = ": ";
  std::string_view comma = ", ";
  std::string_view close = " }";  // An empty object has it without its first byte.
};

inline constexpr Punctuation kJsonPunctuation;

// A raw string has no escapes, so it cannot hold its closing quote.
struct Quotes {
  std::string_view open;
  std::string_view close;
  std::string_view close_as_pattern;
};

// Each depth counts the arrays and objects around a value.
struct Notation {
  bool is_json() const { return bare_name_depth == 0; }
  const Punctuation& punctuation_at(size_t depth) const {
    return depth == 0 ? outermost : kJsonPunctuation;
  }
  // Null for those of JSON.
  const Quotes* quotes_at(size_t depth) const {
    return depth > 0 && depth <= raw_string_depth ? &quotes : nullptr;
  }
  // Whether only the schema tells a string from another value, so that the closing quote ends both.
  bool is_untyped_at(size_t depth) const {
    return quotes_at(depth) != nullptr && quotes.open.empty();
  }

  Punctuation outermost{};
  size_t bare_name_depth = 0;  // Up to here a plain name has no quotes.
  size_t raw_string_depth = 0;
  Quotes quotes{};
  bool sorts_names = false;
};

inline constexpr Notation kJson;

// All notations but JSON also take Python's words.
struct PythonWord {
  std::string_view json;
  std::string_view python;
};
inline constexpr PythonWord kPythonWords[] = {
    {"true", "True"}, {"false", "False"}, {"null", "None"}};

inline bool is_plain_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char byte) {
    const int lower = byte | 0x20;
    return (lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') || byte == '_' ||
           byte == '-' || byte == '.' || byte >= 0x80;
  });
}

}  // namespace shears::schema
