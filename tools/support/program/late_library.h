// Functions of shared libraries that are loaded only when they are first needed.
//
// Merely linking libcurl and OpenSSL, with all that they link, would cost every command megabytes
// of resident memory.
#pragma once

namespace shears {

// The library stays loaded. Throws a Failure if it or the function is missing.
void* find_function(const char* library, const char* name);

}  // namespace shears

// A pointer to `function`, with the type that its header declares.
#define SHEARS_FIND(library, function) \
  reinterpret_cast<decltype(&(function))>(::shears::find_function(library, #function))
