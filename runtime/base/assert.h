// States an invariant of the library's own. Builds without NDEBUG, such as the tests', check it.
// What a file or a caller can get wrong is an error, and never an assertion.
#pragma once

#ifdef NDEBUG
// The condition is compiled and not run, so a name that only it uses is still used.
#define SHEARS_ASSERT(condition) static_cast<void>(false && (condition))
#else
#include <cassert>
#define SHEARS_ASSERT(condition) assert(condition)
#endif
