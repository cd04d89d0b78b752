// What Python's strings do, on UTF-8.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/support/template/value.h"

namespace shears::jinja {

// Takes the first character off a text that is not empty.
std::string_view pop_character(std::string_view& text);

// As std::string_view::find, in linear time.
size_t find_text(std::string_view text, std::string_view part);

enum class Ends : uint8_t { start, end, both };
// Without those characters at its ends, or else without white space.
std::string_view strip(std::string_view text, Ends ends,
                       std::optional<std::string_view> characters = {});

// A negative `max` is no limit. Without a separator, it splits at runs of white space.
std::vector<std::string_view> split(std::string_view text,
                                    std::optional<std::string_view> separator, int64_t max = -1);
std::vector<std::string_view> split_lines(std::string_view text);
Value replace(const Value& subject, std::string_view old, const Value& with, int64_t max = -1);

enum class LetterCase : uint8_t { lower, upper, capitalized };
std::string in_case(std::string_view text, LetterCase letter_case);

// A string that is marked safe, in which each part keeps its origin.
Value escape_html(const Value& string);

}  // namespace shears::jinja
