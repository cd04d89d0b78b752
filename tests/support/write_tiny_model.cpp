// Writes a tiny model for the tests that are scripts. Usage: write_tiny_model FILE
#include "tests/support/tiny_model.h"

// NOLINTNEXTLINE(bugprone-exception-escape): a failure may end it in any way
int main(int argc, char** argv) {
  if (argc != 2) return 2;
  shears::TinyModel({.type = shears::WeightType::q8_0}).save(argv[1]);
}
