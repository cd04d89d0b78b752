// Turns a schema into a grammar.
#pragma once

#include "tools/support/schema/document.h"
#include "tools/support/schema/grammar.h"

namespace shears::schema {

// The node for the whole document, whose keywords are checked. Throws a Failure if nothing fits it.
Node translate(const SchemaDocument& document, Grammar& grammar);

}  // namespace shears::schema
