// All that one slot holds, in an order that does not depend on how a head is laid out.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/limits.h"
#include "runtime/cache/head.h"

namespace shears {

// Its bytes are the policy's counts, the key and the value. A vector is its scale, if it has one,
// and then its channels in order, each in as many bits as its type has.
class SlotRecord {
 public:
  // It suits any head with the layout of this one.
  explicit SlotRecord(const Head& head);

  // The slot is live.
  void take_from(const Head& head, size_t slot);
  // The slot is free, and becomes live.
  void put_into(Head& head, size_t slot) const;

  std::span<std::byte> bytes() { return std::span(bytes_).first(size_); }

  uint16_t position = 0;  // Modulo 2^16, or that of a far slot.
  bool voted = false;
  bool far = false;

 private:
  size_t size_;
  std::array<std::byte, (kMaxCounts + 2 * limits::kHeadSize) * sizeof(float)> bytes_;
};

// Exchanges the contents of two slots, of which `from` is live.
void swap_slots(Head& head, size_t from, size_t to);

}  // namespace shears
