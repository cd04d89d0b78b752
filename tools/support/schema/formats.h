// The values of `format` that Shears knows.
#pragma once

#include <string>
#include <string_view>

#include "tools/support/schema/document.h"

namespace shears::schema {

struct Format {
  std::string_view name;
  std::string pattern;  // For a part of its valid strings. The empty one takes any.
  size_t max_length = kUnbounded;
  Types about = kString;
  std::string_view minimum{};  // Both are empty, or bound its numbers.
  std::string_view maximum{};
};

// Null for a name that is not known. The result is never freed.
const Format* find_format(std::string_view name);

}  // namespace shears::schema
