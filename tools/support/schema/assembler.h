// Turns a grammar into an automaton, which never has to guess or go back.
#pragma once

#include <cstddef>
#include <vector>

#include "tools/support/schema/grammar.h"

namespace shears::schema {

// The file of the automaton for `root`, which is not kNever. Throws a Failure if it is too large.
std::vector<std::byte> assemble(const Grammar& grammar, Node root);

}  // namespace shears::schema
