// What each head would take at each level of generosity. A budget is the highest level that fits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cache/head.h"
#include "runtime/cache/options.h"
#include "runtime/model/shape.h"

namespace shears {

// The span of positions that the model was trained on, in whole steps, as far as slots can tell.
size_t reach_of(const Shape& shape);
// The reach that attention keeps its keys within. Learned positions end before any is out of it.
size_t key_reach_of(const Shape& shape);

// What a cache takes beside its heads' own spans.
uint64_t table_bytes(size_t heads);

// The fewest slots in which a head has room for the options' pins, and a step beside them.
size_t min_slots_for(const CacheOptions& options);

// It keeps nothing for each head, so a plan needs no memory of its own.
class Shares {
 public:
  // A head takes no more at one level than at the next. At level 0 it takes the least that it can.
  using Level = uint32_t;
  static constexpr Level kTopLevel = 0x7f000000;

  // `options` have been checked, and have a budget or kv_bytes.
  Shares(const Shape& shape, const CacheOptions& options);

  // `head` counts through all layers.
  HeadLayout at(Level level, size_t head) const;
  // The same head with another number of slots, but no more than its window needs.
  HeadLayout resized(HeadLayout layout, size_t slots) const;

  bool equal() const { return !options_.profile && !options_.late; }
  // Zero unless a profile is in use.
  size_t horizon() const { return options_.profile ? max_slots_ : 0; }
  const CacheOptions& options() const { return options_; }

 private:
  HeadLayout layout(size_t layer, size_t slots, SlotType key_type, SlotType value_type) const;
  uint64_t bytes_of_all(size_t slots, SlotType key_type, SlotType value_type) const;
  bool holds(size_t slots, SlotType key_type, SlotType value_type) const;
  size_t equal_slots(SlotType key_type, SlotType value_type) const;
  void choose_equal_types(size_t wanted_slots);
  HeadLayout allocate_slots(size_t head, float price) const;

  Shape shape_;
  CacheOptions options_;  // Less whatever does not apply.
  size_t min_slots_;
  size_t max_slots_;
};

}  // namespace shears
