// Keeps voted keys within easy reach. A model retrieves poorly from far back, and not at all from
// beyond its trained context. So an old voted key is turned once, to a position not long before the
// end of the reach, and from then on is scored by a query that stands at that end.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "kernels/kernels.h"
#include "runtime/base/arena.h"
#include "runtime/cache/eviction.h"
#include "runtime/cache/head.h"
#include "runtime/decode/rotations.h"

namespace shears {

// One scale must suit all of a quantized vector's channels, so outliers are spread over them first.
// The transform keeps dot products, and undoes itself.
inline void hadamard_if_quantized(const Kernels& kernels, SlotType type, float* vector,
                                  size_t size) {
  if (format_of(type).quantized) kernels.hadamard(vector, size);
}

// It holds one thread's scratch, and nothing between calls.
class FarKeys {
 public:
  FarKeys(Arena& arena, const Shape& shape);
  void build(const Shape& shape) const { rotation_.build(shape); }

  // The age past which a voted key is moved, and the furthest that it then lies from the query.
  static size_t age(size_t reach) { return std::min<size_t>(2048, reach / 4); }

  // Call it before the step's eviction.
  void rescue(const Kernels& kernels, size_t layer, Head& head, const StepStart& step) const;
  // Makes a key as if it had been written `distance` positions later. It is rounded again.
  void turn(const Kernels& kernels, size_t layer, const Head& head, size_t slot,
            int64_t distance) const;

 private:
  void move(const Kernels& kernels, size_t layer, Head& head, size_t slot,
            const StepStart& step) const;

  Rotations rotation_;
  std::span<float> tile_;  // [channel][slot]
  std::span<float> key_;
};

}  // namespace shears
