// Changes one value of a JSON text, so that it mostly stays JSON. It parses nothing, for speed.
#pragma once

#include "tests/fuzz/target.h"

namespace shears::fuzz {

// It may add a member that is named by one of `words`, or use one as a value. Spaces part them.
void mutate_json(std::string& text, std::string_view words, Random& random);

}  // namespace shears::fuzz
