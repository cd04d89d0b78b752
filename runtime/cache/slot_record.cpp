#include "runtime/cache/slot_record.h"

#include <cstring>

namespace shears {
namespace {

// Where the channels of one slot lie in a head's keys or values, which are matrices.
struct Vector {
  static Vector key(const Head& head, size_t slot) {
    const size_t rows = slot / kTileSlots * head.keys().head_size;
    return {head.keys(), format_of(head.key_type()), slot, kTileSlots, rows, slot % kTileSlots, 1};
  }
  static Vector value(const Head& head, size_t slot) {
    return {head.values(), format_of(head.value_type()), slot, head.values().head_size, slot, 0, 0};
  }

  size_t scale_bytes() const { return format.quantized ? sizeof(Bfloat) : 0; }
  size_t bytes() const { return scale_bytes() + all.head_size * format.bits / 8; }
  size_t row(size_t channel) const { return first_row + channel * down; }
  size_t column(size_t channel) const { return first_column + channel * (1 - down); }
  std::byte* element(size_t channel) const {
    return all.elements + (row(channel) * width + column(channel)) * (format.bits / 8);
  }
  template <size_t Bits>
  Packed<Bits>* packed_column(size_t channel) const {
    return reinterpret_cast<Packed<Bits>*>(all.elements) + column(channel);
  }

  const SlotVectors& all;
  const SlotFormat& format;
  size_t slot;
  size_t width;
  size_t first_row;
  size_t first_column;
  size_t down;  // 1 if the channels lie down a column, and 0 if along a row.
};

// Four codes fill whole bytes, the first in the lowest bits.
template <size_t Bits>
void pack_codes(const Vector& vector, std::byte* out) {
  for (size_t first = 0; first < vector.all.head_size; first += 4, out += Bits / 2) {
    uint32_t codes = 0;
    for (size_t i = first; i < first + 4; ++i) {
      const int code =
          Packed<Bits>::get(vector.packed_column<Bits>(i), vector.width, vector.row(i));
      codes |= (static_cast<uint32_t>(code) & ((1U << Bits) - 1)) << (i - first) * Bits;
    }
    std::memcpy(out, &codes, Bits / 2);
  }
}

template <size_t Bits>
void unpack_codes(const std::byte* in, const Vector& vector) {
  for (size_t first = 0; first < vector.all.head_size; first += 4, in += Bits / 2) {
    uint32_t codes = 0;
    std::memcpy(&codes, in, Bits / 2);
    for (size_t i = first; i < first + 4; ++i, codes >>= Bits) {
      Packed<Bits>::put(vector.packed_column<Bits>(i), vector.width, vector.row(i),
                        static_cast<int>(codes & ((1U << Bits) - 1)));
    }
  }
}

void copy_out(const Vector& vector, std::byte* out) {
  if (vector.format.quantized) std::memcpy(out, &vector.all.scales[vector.slot], sizeof(Bfloat));
  out += vector.scale_bytes();
  if (vector.format.bits == 4) return pack_codes<4>(vector, out);
  if (vector.format.bits == 6) return pack_codes<6>(vector, out);
  for (size_t i = 0; i < vector.all.head_size; ++i) {
    for (size_t byte = 0; byte < vector.format.bits / 8; ++byte) *out++ = vector.element(i)[byte];
  }
}

void copy_in(const std::byte* in, const Vector& vector) {
  if (vector.format.quantized) std::memcpy(&vector.all.scales[vector.slot], in, sizeof(Bfloat));
  in += vector.scale_bytes();
  if (vector.format.bits == 4) return unpack_codes<4>(in, vector);
  if (vector.format.bits == 6) return unpack_codes<6>(in, vector);
  for (size_t i = 0; i < vector.all.head_size; ++i) {
    for (size_t byte = 0; byte < vector.format.bits / 8; ++byte) vector.element(i)[byte] = *in++;
  }
}

}  // namespace

SlotRecord::SlotRecord(const Head& head)
    : size_(head.counts().size_bytes() / head.slots() + Vector::key(head, 0).bytes() +
            Vector::value(head, 0).bytes()) {}

void SlotRecord::take_from(const Head& head, size_t slot) {
  position = head.position(slot);
  voted = head.voted().has(slot);
  far = head.far().has(slot);
  std::byte* out = bytes_.data();
  for (size_t i = slot; i < head.counts().size(); i += head.slots(), out += sizeof(float)) {
    std::memcpy(out, &head.counts()[i], sizeof(float));
  }
  const Vector key = Vector::key(head, slot);
  copy_out(key, out);
  copy_out(Vector::value(head, slot), out + key.bytes());
}

void SlotRecord::put_into(Head& head, size_t slot) const {
  head.occupy(slot, position);
  head.voted().set(slot, voted);
  head.far().set(slot, far);
  const std::byte* in = bytes_.data();
  for (size_t i = slot; i < head.counts().size(); i += head.slots(), in += sizeof(float)) {
    std::memcpy(&head.counts()[i], in, sizeof(float));
  }
  const Vector key = Vector::key(head, slot);
  copy_in(in, key);
  copy_in(in + key.bytes(), Vector::value(head, slot));
}

void swap_slots(Head& head, size_t from, size_t to) {
  SlotRecord moved(head);
  moved.take_from(head, from);
  head.release(from);
  if (head.is_live(to)) {
    SlotRecord displaced(head);
    displaced.take_from(head, to);
    head.release(to);
    displaced.put_into(head, from);
  }
  moved.put_into(head, to);
}

}  // namespace shears
