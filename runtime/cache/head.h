// The slots of one KV head. Eviction reuses them in place, so their order is not that of time.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/slot_types.h"
#include "runtime/base/arena.h"

namespace shears {

// The positions between two evictions. Steps start at multiples of it.
inline constexpr size_t kStep = kTileSlots;

constexpr size_t round_down_to_tile(size_t slots) { return slots / kTileSlots * kTileSlots; }
constexpr size_t round_up_to_tile(size_t slots) {
  return divide_up(slots, kTileSlots) * kTileSlots;
}

// With these slots, a head that has a sliding window never loses a token that it can see.
constexpr size_t slots_for_window(size_t window) { return round_up_to_tile(window) + kStep; }

// Such a head is a ring, and needs no policy.
constexpr bool holds_window(size_t slots, size_t window) {
  return window > 0 && slots >= slots_for_window(window);
}

// The most floats that a policy may keep for a slot.
inline constexpr size_t kMaxCounts = 32;

struct HeadLayout {
  size_t slots;  // A multiple of kTileSlots.
  size_t head_size;
  SlotType key_type;
  SlotType value_type;
  size_t counts;      // The floats that the policy keeps for each slot.
  size_t window = 0;  // The model's own, for this layer.

  bool holds_its_window() const { return holds_window(slots, window); }
  // All that a head of this layout takes from an arena.
  uint64_t bytes() const;
};

// One bit for each slot of a head.
class SlotSet {
 public:
  explicit SlotSet(TileMask* masks = nullptr) : masks_(masks) {}

  bool has(size_t slot) const { return (masks_[slot / kTileSlots] >> slot % kTileSlots & 1) != 0; }
  void set(size_t slot, bool member) const {
    const unsigned bit = 1U << slot % kTileSlots;
    TileMask& mask = masks_[slot / kTileSlots];
    mask = static_cast<TileMask>(member ? mask | bit : mask & ~bit);
  }
  const TileMask* masks_from(size_t slot) const { return masks_ + slot / kTileSlots; }

  // Calls `visit(slot)` for each member below `slots`, which is a whole number of tiles.
  template <class Visit>
  void for_each(size_t slots, Visit visit) const {
    for (size_t first = 0; first < slots; first += kTileSlots) {
      for (unsigned left = *masks_from(first); left != 0; left &= left - 1) {
        visit(first + std::countr_zero(left));
      }
    }
  }

 private:
  TileMask* masks_;
};

class Head {
 public:
  // Call clear() before any other use.
  Head(Arena& arena, const HeadLayout& layout);
  void clear();
  // `other` has the same layout.
  void copy_from(const Head& other);

  size_t slots() const { return positions_.size(); }
  size_t live_slots() const { return live_slots_; }
  size_t free_slots() const { return slots() - live_slots(); }
  size_t window() const { return window_; }
  bool holds_its_window() const { return holds_window(slots(), window_); }

  bool is_live(size_t slot) const { return live_.has(slot); }
  const SlotSet& live() const { return live_; }
  // Those that the latest asking of a question chose.
  const SlotSet& voted() const { return voted_; }
  // Those whose keys were turned to a new position, because they were voted and had grown old.
  const SlotSet& far() const { return far_; }

  // How many positions before `now` a slot was written. It wraps around for a pinned slot, and is
  // not kept for a far one.
  uint32_t age(size_t slot, uint64_t now) const {
    return static_cast<uint16_t>(now - positions_[slot]);
  }
  // Modulo 2^16, or that to which a far slot was turned.
  uint16_t position(size_t slot) const { return positions_[slot]; }
  void make_far(size_t slot, size_t position);

  SlotType key_type() const { return key_type_; }
  SlotType value_type() const { return value_type_; }
  const SlotVectors& keys() const { return keys_; }
  const SlotVectors& values() const { return values_; }
  std::span<float> counts() const { return counts_; }  // [HeadLayout::counts][slots]

  // Takes the lowest free slot, of which there must be one, and gives it counts of zero. So the
  // first tokens of a conversation lie in order in the first slots.
  size_t claim(uint64_t position);
  // Takes this free slot, and leaves its contents to the caller.
  void occupy(size_t slot, uint64_t position);
  void release(size_t slot);

 private:
  SlotVectors keys_{};
  SlotVectors values_{};
  std::span<float> counts_;
  std::span<uint16_t> positions_;  // [slots], modulo 2^16
  SlotSet live_;
  SlotSet voted_;
  SlotSet far_;
  std::span<std::byte> bytes_;  // All of the above.

  uint32_t live_slots_ = 0;
  uint16_t window_;
  SlotType key_type_;
  SlotType value_type_;
};

}  // namespace shears
