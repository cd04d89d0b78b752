// Writes a Hugging Face model folder as a standard GGUF file.
#pragma once

#include <filesystem>
#include <string>

#include "kernels/weight_types.h"
#include "runtime/base/status.h"

namespace shears {

// Whether the runtime can load a GGUF file. It checks the model and builds its tokenizer, but reads
// no weights.
Status check_runnable(const char* path);

// Matrices get `type`, except that q4_0 leaves the embedding and the output in q8_0, and GPT-2
// keeps them in f16. An empty `name` means the folder's own. It shows its progress, and throws
// Failure or Interrupted. `output` is replaced only by a whole file that has been checked and
// synced; after any failure it is as it was.
void convert_folder(const std::filesystem::path& folder, const std::filesystem::path& output,
                    WeightType type, const std::string& name = "");

}  // namespace shears
