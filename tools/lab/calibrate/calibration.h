// Measures a model's profile on some text. docs/profiles.md gives the method.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/decode/engine.h"
#include "tools/lab/calibrate/error_meter.h"
#include "tools/support/convert/profile_file.h"

namespace shears {

// What every measurement of a calibration works with.
struct Workbench {
  const Model& model;
  const Shape& shape;
  Engine& engine;                // It holds the longest horizon whole, and has all_logits.
  const EngineOptions& options;  // With the engine's weights.
  const OutputMetric& metric;
  std::span<const Text> texts;  // Each is at least as long as the longest horizon.

  size_t heads() const { return shape.all_kv_heads(); }
};

// A cache that loses to eviction alone.
inline CacheOptions exact_slots(size_t budget) {
  return {.budget = budget, .key_type = SlotType::f16, .value_type = SlotType::f16};
}

// How many texts are written at once, which takes as many conversations.
inline constexpr size_t kOwnTexts = 8;

// A text to calibrate on where there is no other. The engine's conversations each write their share
// of `tokens` from an opening of their own, and these are joined. One model always writes the same.
std::vector<Token> write_own_text(Engine& engine, size_t tokens);

inline constexpr size_t kQuotationPeriod = 64;
inline constexpr size_t kQuotationTokens = 6;

// Ends each period with tokens from anywhere earlier. People's texts come back to their names and
// terms, and a model's own seldom do, so the heads that look far back would seem to need no slots.
void add_quotations(std::span<Token> text);

// Shorter horizons than `longest` are measured on pieces of the texts.
ProfileData calibrate(const Workbench& bench, size_t longest, size_t max_trials);

}  // namespace shears
