#include "tools/support/program/late_library.h"

#include <dlfcn.h>

#include <string>

#include "tools/support/program/failure.h"

namespace shears {

void* find_function(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  void* function = handle == nullptr ? nullptr : dlsym(handle, name);
  if (function != nullptr) return function;
  const char* reason = dlerror();
  throw Failure(std::string("this needs ") + library +
                ", so install that: " + (reason == nullptr ? name : reason));
}

}  // namespace shears
