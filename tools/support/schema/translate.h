// Turns a schema into a part of a grammar. Several schemas may share one.
#pragma once

#include <string>
#include <vector>

#include "tools/support/schema/document.h"
#include "tools/support/schema/languages.h"
#include "tools/support/schema/notation.h"

namespace shears::schema {

struct Translation {
  Node value;
  std::vector<std::string> warnings;
};

// The values of those `types` that fit `schema`, which must outlive `languages`. Throws a Failure
// that opens with `source`.
Translation translate(const Json& schema, const std::string& source, Grammar& grammar,
                      Languages& languages, const Notation& notation = kJson,
                      Types types = kAnyType);

}  // namespace shears::schema
