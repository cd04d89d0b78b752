// Runs a Jinja template as `transformers` does, within bounds on its steps, depth and output.
#pragma once

#include <ctime>
#include <string>

#include "tools/support/program/failure.h"
#include "tools/support/template/syntax.h"
#include "tools/support/template/value.h"

namespace shears::jinja {

// The template has called raise_exception(), as it does for a chat that its model cannot take.
struct Raised : Failure {
  using Failure::Failure;
};

// `variables` is a dict, and strftime_now() writes `now` in UTC. A Failure names the line.
Value render(const Syntax& tree, const Value& variables, std::time_t now, uint64_t max_steps);

}  // namespace shears::jinja
