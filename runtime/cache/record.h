// All that one slot holds, in an order that does not depend on how a bank is laid out. Slots move
// as records: within a bank, from one bank to another, and to and from saved states.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/cache/bank.h"

namespace shears {

// Its bytes are the policy's counts as floats, any guess, the key and the value. A vector is its
// scale, if it has one, and then its channels in order, each in as many bits as its type has.
class SlotRecord {
 public:
  // It suits any bank with the layout of this one.
  explicit SlotRecord(const Bank& bank) : SlotRecord(bank.layout()) {}
  explicit SlotRecord(const BankLayout& layout);

  // The slot is live.
  void take_from(const Bank& bank, size_t slot);
  // The slot is free, and becomes live.
  void put_into(Bank& bank, size_t slot) const;
  // The same for a precise record, and a bank with other types or counts. A vector of another type
  // is rounded again, and counts that the record lacks are left as they are.
  void recode_into(const Kernels& kernels, Bank& bank, size_t slot) const;
  // The same for all but the key and the value.
  void occupy(Bank& bank, size_t slot) const;

  // The numbers that they are stored as.
  void decode_key(float* key) const;
  void decode_value(float* value) const;

  const BankLayout& layout() const { return layout_; }
  // The one that ranks it, or zero if it has none.
  float first_count() const;
  // Its own, or else that of a model without a profile.
  Minifloat guess() const;
  std::span<std::byte> bytes() { return std::span(bytes_).first(size_); }

  uint16_t position = 0;  // Modulo 2^16, or that of a far slot.
  bool voted = false;
  bool far = false;
  bool weak = false;

 private:
  BankLayout layout_;
  size_t key_start_;
  size_t value_start_;
  size_t size_;
  std::array<std::byte, (kMaxCounts + 2 * limits::kHeadSize) * sizeof(float)> bytes_;
};

// The numbers that a precise bank has stored for a slot.
void read_key(const Bank& bank, size_t slot, float* key);
void read_value(const Bank& bank, size_t slot, float* value);

// Moves a live slot to the lowest free one of `to`, which has the same types and may be `from`.
void move_slot(Bank& from, size_t slot, Bank& to);
// Exchanges the contents of two slots, of which `from` is live.
void swap_slots(Bank& bank, size_t from, size_t to);

}  // namespace shears
