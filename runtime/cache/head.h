// The slots of one KV head. Eviction reuses them in place, so their order is not that of time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "kernels/kernels.h"
#include "runtime/base/arena.h"
#include "runtime/base/limits.h"

namespace shears {

// The positions between two evictions. Steps start at multiples of it.
inline constexpr size_t kStep = kTileSlots;

constexpr size_t round_down_to_tile(size_t slots) { return slots / kTileSlots * kTileSlots; }
constexpr size_t round_up_to_tile(size_t slots) {
  return divide_up(slots, kTileSlots) * kTileSlots;
}

// With these slots, a head that has a sliding window never loses a token that it can see.
constexpr size_t slots_for_window(size_t window) { return round_up_to_tile(window) + kStep; }

// Such a head is a ring, in which a token's position gives its slot. It needs no policy.
constexpr bool holds_window(size_t slots, std::optional<size_t> window) {
  return window && slots >= slots_for_window(*window);
}

// One scale must suit all of a quantized vector's channels, so outliers are spread over them first.
// The transform keeps dot products, and undoes itself.
inline void hadamard_if_quantized(const Kernels& kernels, SlotType type, float* vector,
                                  size_t size) {
  if (format_of(type).quantized) kernels.hadamard(vector, size);
}

// The most floats that a policy may keep for a slot.
inline constexpr size_t kMaxCounts = 32;

struct HeadLayout {
  size_t slots;  // A multiple of kTileSlots.
  size_t head_size;
  SlotType key_type;
  SlotType value_type;
  size_t counts;                   // The floats that the policy keeps for each slot.
  std::optional<size_t> window{};  // The model's own, for this layer.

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

  // In both of these, `slots` is a whole number of tiles.
  bool any(size_t slots) const {
    return std::any_of(masks_, masks_ + slots / kTileSlots,
                       [](TileMask mask) { return mask != 0; });
  }
  // Calls `visit(slot)` for each member below `slots`.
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

  HeadLayout layout() const {
    return {slots(), keys_.head_size, key_type_, value_type_, counts_.size() / slots(), window()};
  }
  size_t slots() const { return positions_.size(); }
  size_t live_slots() const { return live_slots_; }
  size_t free_slots() const { return slots() - live_slots(); }
  std::optional<size_t> window() const {
    return window_ > 0 ? std::optional<size_t>(window_) : std::nullopt;
  }
  bool holds_its_window() const { return holds_window(slots(), window()); }

  // Whether it holds all of a conversation's `tokens` as they were written.
  bool holds_all(uint64_t tokens) const { return live_slots_ == tokens && !far_.any(slots()); }

  bool is_live(size_t slot) const { return live_.has(slot); }
  const SlotSet& live() const { return live_; }
  // Those that the latest asking of a question chose.
  const SlotSet& voted() const { return voted_; }
  // Those whose keys were rotated to a new position, because they were voted and had grown old.
  const SlotSet& far() const { return far_; }

  // How many positions before `now` a slot was written. It wraps around for a pinned slot, and is
  // not kept for a far one.
  uint32_t age(size_t slot, uint64_t now) const {
    return static_cast<uint16_t>(now - positions_[slot]);
  }
  // Modulo 2^16, or that to which a far slot was rotated.
  uint16_t position(size_t slot) const { return positions_[slot]; }
  void make_far(size_t slot, size_t position);

  SlotType key_type() const { return key_type_; }
  SlotType value_type() const { return value_type_; }
  const SlotVectors& keys() const { return keys_; }
  const SlotVectors& values() const { return values_; }
  std::span<float> counts() const { return counts_; }  // [HeadLayout::counts][slots]

  // No slot from this one on has been used, once a conversation has read `tokens`.
  size_t used_slots(uint64_t tokens) const;
  // Whether none of the `first_slots` holds NaN or infinity. Free ones count too, because attention
  // multiplies their values by zero.
  bool is_finite(size_t first_slots) const;

  // Takes the lowest free slot, or in a ring the one of this position, and gives it counts of zero.
  // So the first tokens of a conversation lie in order in the first slots.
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

// Whether a vector of the type `to` has fewer bits than one of `from`.
constexpr bool is_coarser(SlotType to, SlotType from) {
  return format_of(to).bits < format_of(from).bits;
}

// A head's own size counts in kv_bytes, so another would change the slots that a limit gives.
static_assert(sizeof(Head) == 15 * sizeof(void*) + 8);

// All that one slot holds, in an order that does not depend on how a head is laid out.
// Its bytes are the policy's counts, the key and the value. A vector is its scale, if it has one,
// and then its channels in order, each in as many bits as its type has.
class SlotRecord {
 public:
  // It suits any head with the layout of this one.
  explicit SlotRecord(const Head& head) : SlotRecord(head.layout()) {}
  explicit SlotRecord(const HeadLayout& layout);

  // The slot is live.
  void take_from(const Head& head, size_t slot);
  // The slot is free, and becomes live.
  void put_into(Head& head, size_t slot) const;
  // The same for a head with other types, or another number of counts. A vector of another type is
  // rounded again, and counts that the record lacks are left as they are.
  void recode_into(const Kernels& kernels, Head& head, size_t slot) const;

  // The one that ranks it, or zero if it has none.
  float first_count() const;
  std::span<std::byte> bytes() { return std::span(bytes_).first(size_); }

  uint16_t position = 0;  // Modulo 2^16, or that of a far slot.
  bool voted = false;
  bool far = false;

 private:
  // Takes the slot and sets its counts, and gives the bytes of the key.
  const std::byte* occupy(Head& head, size_t slot) const;

  HeadLayout layout_;
  size_t size_;
  std::array<std::byte, (kMaxCounts + 2 * limits::kHeadSize) * sizeof(float)> bytes_;
};

// Exchanges the contents of two slots, of which `from` is live.
void swap_slots(Head& head, size_t from, size_t to);

}  // namespace shears
