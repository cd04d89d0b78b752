// Functions of shared libraries that are loaded only when they are first needed.
//
// Merely linking libcurl and OpenSSL, with all that they link, would cost every command megabytes
// of resident memory.
#pragma once

#include <string>

#include "runtime/base/system/shared_library.h"
#include "tools/support/program/failure.h"

namespace shears {

// The library stays loaded. Throws a Failure if it or the function is missing.
inline void* find_function(const char* library, const char* name) {
  return unwrap(load_function(library, name),
                std::string("this needs ") + library + ", so install that");
}

}  // namespace shears

// A pointer to `function`, with the type that its header declares.
#define SHEARS_FIND(library, function) \
  reinterpret_cast<decltype(&(function))>(::shears::find_function(library, #function))
