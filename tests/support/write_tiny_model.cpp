// Writes a tiny model for the tests that are scripts. Usage: write_tiny_model FILE [TOKEN]
// If a token is given, its embedding has a NaN.
#include <cmath>
#include <string>

#include "tests/support/tiny_model.h"

// NOLINTNEXTLINE(bugprone-exception-escape): a failure may end it in any way
int main(int argc, char** argv) {
  using namespace shears;
  if (argc == 2) {
    TinyModel({.type = WeightType::q8_0}).save(argv[1]);
  } else if (argc == 3) {
    TinyModel damaged({.tied = false});
    damaged.tensor(Role::embedding).at(std::stoul(argv[2]), 0) = NAN;
    damaged.save(argv[1]);
  } else {
    return 2;
  }
}
