// Keeps the branches of a oneOf apart, so that it can be compiled as an anyOf.
#pragma once

#include <vector>

#include "tools/support/schema/document.h"

namespace shears::schema {

// What a value of one branch must also be, to be sure to fit no other.
struct Separation {
  Types types = kAnyType;
  std::vector<const Json*> rivals;  // It must lack a property that each of these requires.
};

// One for each branch of the oneOf of `schema`. It refuses the oneOf unless each two branches
// differ in their types, their constants, the properties that they require, or the values of such a
// property, among which it counts a discriminator's.
std::vector<Separation> separate_branches(const SchemaDocument& document, const Json& schema);

}  // namespace shears::schema
