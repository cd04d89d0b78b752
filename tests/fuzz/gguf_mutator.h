// Changes one field of a GGUF file, and leaves the others where a reader will find them.
#pragma once

#include "tests/fuzz/target.h"

namespace shears::fuzz {

void mutate_gguf(std::string& file, Random& random);

}  // namespace shears::fuzz
