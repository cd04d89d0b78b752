// The proof that lets a oneOf be compiled as an anyOf.
#pragma once

#include "tools/support/schema/document.h"

namespace shears::schema {

// Refuses the oneOf of `schema` unless no value can fit two of its branches. The proof looks at
// types, at constants and at required properties, among which it counts a discriminator's.
void check_one_of(const SchemaDocument& document, const Json& schema);

}  // namespace shears::schema
