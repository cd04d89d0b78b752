// The keywords that Shears knows, and the check that a schema has no others.
#pragma once

#include "tools/support/schema/document.h"

namespace shears::schema {

// Refuses any keyword that is unknown or has a wrong value, even in a definition that is not used.
// The rest of the compiler relies on that.
void check_keywords(const SchemaDocument& document);

// The types that the keywords of `schema` are about, such as kString for maxLength.
Types types_implied(const Json& schema);

// This proof lets a oneOf be compiled as an anyOf.
// It refuses the oneOf of `schema` unless no value can fit two of its branches. The proof looks at
// types, at constants and at required properties, among which it counts a discriminator's.
void check_one_of(const SchemaDocument& document, const Json& schema);

}  // namespace shears::schema
