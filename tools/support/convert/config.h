// Reads a Hugging Face config.json, and refuses the features that the forward pass lacks.
#pragma once

#include "models/architecture.h"
#include "runtime/model/shape.h"
#include "tools/support/files/json.h"

namespace shears {

struct ModelConfig {
  const Architecture* architecture = nullptr;
  Shape shape;  // It has passed check_shape().
  bool tied = false;
};

ModelConfig read_config(const JsonValue& json);

}  // namespace shears
