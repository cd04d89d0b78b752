// What every measurement of a calibration works with.
#pragma once

#include <span>

#include "runtime/decode/engine.h"
#include "tools/lab/calibrate/chunks.h"
#include "tools/lab/calibrate/output_metric.h"

namespace shears {

struct Workbench {
  const Shape& shape;
  Engine& engine;  // It holds the longest horizon whole, and has all_logits.
  const EngineOptions& options;
  const OutputMetric& metric;
  std::span<const Text> texts;  // Each is at least as long as the longest horizon.

  size_t heads() const { return shape.layers * shape.kv_heads; }
};

// A cache that loses to eviction alone.
inline CacheOptions exact_slots(size_t budget) {
  return {.budget = budget, .key_type = SlotType::f16, .value_type = SlotType::f16};
}

}  // namespace shears
