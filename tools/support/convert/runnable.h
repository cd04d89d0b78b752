// Tells whether the runtime can load a GGUF file, by loading it.
#pragma once

#include "runtime/base/status.h"

namespace shears {

// It checks the model and builds its tokenizer, but reads no weights.
Status check_runnable(const char* path);

}  // namespace shears
