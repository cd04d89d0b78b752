// Ends a test program as skipped. A test that may skip has a file, and so a ctest entry, of its
// own.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

#include "runtime/base/system/team.h"

namespace shears {

inline constexpr int kSkipped = 77;  // The exit status that ctest takes for a skip.

// tools/test.sh lists the lines that start with "SKIPPED:". No local object is destroyed.
[[noreturn]] inline void skip(const std::string& reason) {
  std::printf("SKIPPED: %s\n", reason.c_str());
  std::exit(kSkipped);
}

// For doctest::skip, on a case that is about several threads.
inline bool lacks_threads() {
  if (max_threads() == 1) std::puts("SKIPPED: the cases of several threads, which need OpenMP");
  return max_threads() == 1;
}

}  // namespace shears
