// A function of a shared library that is loaded only when it is first needed.
#pragma once

#include <dlfcn.h>

#include "runtime/base/status.h"

namespace shears {

// The library stays loaded. The error is the loader's own message.
inline Result<void*> load_function(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  void* function = handle == nullptr ? nullptr : dlsym(handle, name);
  if (function != nullptr) return function;
  const char* reason = dlerror();
  return fail(Code::unsupported, "%s", reason == nullptr ? name : reason);
}

}  // namespace shears
