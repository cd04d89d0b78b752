// Parses a regular expression in the syntax of ECMA-262, which JSON Schema uses.
#pragma once

#include <string_view>
#include <vector>

#include "tools/support/schema/grammar.h"

namespace shears::schema {

inline constexpr char32_t kLastCode = 0x10ffff;

struct CodeRange {
  char32_t low;
  char32_t high;
};

// Code points. The ranges are in order, and none touches the next.
using CharSet = std::vector<CodeRange>;

bool contains(const CharSet& set, char32_t code);

// Validators disagree on \d, \w, \s and the dot: in Python, \d takes the digits of every script.
struct CharClass {
  CharSet narrow;  // What all of them take.
  CharSet wide;    // All that one of them might.
};

struct Regex {
  enum class Kind : uint8_t { chars, sequence, choice, repeat, start, end, ahead, not_ahead };

  Kind kind = Kind::sequence;
  CharClass chars{};
  Length times{};              // Of a repeat.
  std::vector<Regex> parts{};  // A repeat and a lookahead have one.
};

// Its message says what the pattern has, such as "a backreference".
struct PatternFault : Failure {
  using Failure::Failure;
};

// `pattern` is valid UTF-8. Throws a PatternFault for what is wrong, is not regular, or has
// different meanings in ECMA-262 and in Python.
Regex parse_pattern(std::string_view pattern, Effort& effort);

}  // namespace shears::schema
