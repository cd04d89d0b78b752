// Turns the tensors of a checkpoint into those of a GGUF file.
#pragma once

#include <vector>

#include "tools/support/convert/checkpoint.h"
#include "tools/support/convert/config.h"
#include "tools/support/convert/gguf_writer.h"

namespace shears {

// Throws unless the checkpoint has just the tensors that `config` implies. Their values are read,
// and checked, only as they are written.
std::vector<TensorSource> take_tensors(Checkpoint checkpoint, const ModelConfig& config,
                                       WeightType type);

}  // namespace shears
