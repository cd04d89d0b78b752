// The keywords that Shears knows, and the check of their values.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/support/schema/document.h"

namespace shears::schema {

// Refuses any keyword that cannot be kept or has a wrong value, even in a definition that is not
// used, and links each $ref. The rest of the compiler relies on both. It returns warnings that name
// the keywords and formats that are unknown, and so are annotations.
std::vector<std::string> check_keywords(SchemaDocument& document);

// Whether `schema` has no keyword but `name` and annotations.
bool asks_only(const Json& schema, std::string_view name);

// The types that the keywords of `schema` are about, such as kString for maxLength.
Types types_implied(const Json& schema);

}  // namespace shears::schema
