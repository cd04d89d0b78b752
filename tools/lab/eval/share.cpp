#include "tools/lab/eval/share.h"

#include <algorithm>
#include <cmath>

#include "tools/lab/measure/sample.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

uint64_t part_of(uint64_t whole, float share) {
  return static_cast<uint64_t>(std::llround(static_cast<double>(whole) * share));
}

}  // namespace

SharedCache share_of(const Shape& shape, const CacheOptions& options, Share share, size_t tokens) {
  SharedCache shared{options};
  if (share.slots > 0) {
    const auto slots = static_cast<size_t>(part_of(tokens, share.slots));
    const size_t min = min_slots_for(options);
    shared.raised = slots < min;
    shared.options.budget = std::min(std::max(slots, min), options.budget.value_or(SIZE_MAX));
  }
  if (share.kv_bytes > 0) {
    const uint64_t bytes = part_of(full_kv_bytes(shape, tokens), share.kv_bytes);
    const uint64_t min = Budget::min_bytes(shape, shared.options);
    shared.raised |= bytes < min;
    shared.options.kv_bytes = std::min(std::max(bytes, min), options.kv_bytes.value_or(UINT64_MAX));
  }
  return shared;
}

CacheSize size_of(const Shape& shape, const CacheOptions& options) {
  const Budget budget = unwrap(Budget::split(shape, options));
  const auto heads = static_cast<double>(shape.layers * shape.kv_heads);
  return {static_cast<double>(budget.all_slots()) / heads, budget.bytes()};
}

}  // namespace shears
