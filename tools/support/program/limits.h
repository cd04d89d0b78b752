// The program's own bounds on what a file or a user can choose. docs/limits.md lists them.
#pragma once

#include <cstddef>

#include "runtime/base/limits.h"

namespace shears::limits {}  // namespace shears::limits
