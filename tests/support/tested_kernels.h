// The kernels that a test program runs on. ctest runs it once for each table in the build.
#pragma once

#include <cstdlib>
#include <stdexcept>
#include <string>

#include "kernels/dispatch.h"
#include "tests/support/skip.h"

namespace shears {

// Those that $SHEARS_TEST_KERNELS names, or else the fastest. For an emulated CPU, ctest says in
// $SHEARS_EXPECTED_KERNELS which those must be.
inline const Kernels& tested_kernels() {
  const char* variable = std::getenv("SHEARS_TEST_KERNELS");
  const std::string name = variable == nullptr ? "" : variable;
  const Kernels* kernels = find_kernels(name);
  if (kernels == nullptr) skip("this CPU cannot run the " + name + " kernels");
  const char* expected = std::getenv("SHEARS_EXPECTED_KERNELS");
  if (expected != nullptr && std::string(kernels->name) != expected) {
    throw std::runtime_error(std::string("this CPU chose ") + kernels->name + ", not " + expected);
  }
  return *kernels;
}

}  // namespace shears
