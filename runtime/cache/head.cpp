#include "runtime/cache/head.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "runtime/base/assert.h"

namespace shears {
namespace {

SlotVectors take_vectors(Arena& arena, const HeadLayout& layout, SlotType type) {
  const SlotFormat& format = format_of(type);
  const Checked bytes = Checked(layout.slots) * (layout.head_size * format.bits / 8);
  return {.elements = arena.take<std::byte>(bytes).data(),
          .scales = arena.take<Bfloat>(format.quantized ? layout.slots : 0).data(),
          .head_size = layout.head_size};
}

// By the bits, and with no early exit, so that it compiles to vector code.
template <class Bits>
bool all_finite(const void* numbers, size_t count, Bits exponent) {
  Bits others = 0;
  for (size_t i = 0; i < count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, static_cast<const std::byte*>(numbers) + i * sizeof(Bits), sizeof(Bits));
    others |= static_cast<Bits>((bits & exponent) == exponent);
  }
  return others == 0;
}

constexpr uint32_t kF32Exponent = 0x7f800000;
constexpr uint16_t kF16Exponent = 0x7c00;
constexpr uint16_t kBf16Exponent = 0x7f80;

// `slots` is a whole number of tiles. Codes are always finite, so only their scales can fail.
bool all_finite(const SlotVectors& vectors, SlotType type, size_t slots) {
  if (format_of(type).quantized) return all_finite(vectors.scales, slots, kBf16Exponent);
  const size_t count = slots * vectors.head_size;
  return type == SlotType::f16 ? all_finite(vectors.elements, count, kF16Exponent)
                               : all_finite(vectors.elements, count, kF32Exponent);
}

// Those of one vector in a SlotRecord.
size_t record_bytes(SlotType type, size_t head_size) {
  return (format_of(type).quantized ? sizeof(Bfloat) : 0) + head_size * format_of(type).bits / 8;
}

// The numbers that one vector of a SlotRecord stands for.
void decode(const std::byte* in, SlotType type, std::span<float> channels) {
  const auto take = [&]<class T>(T value, size_t bytes) {
    std::memcpy(&value, std::exchange(in, in + bytes), bytes);
    return value;
  };
  const size_t bits = format_of(type).bits;
  if (!format_of(type).quantized) {
    for (float& channel : channels) {
      channel =
          type == SlotType::f32 ? take(0.0F, sizeof(float)) : to_float(take(Half{}, sizeof(Half)));
    }
    return;
  }
  const float scale = to_float(take(Bfloat{}, sizeof(Bfloat)));
  const float offset = type == SlotType::q8 ? 0 : 0.5F;
  uint32_t codes = 0;
  for (size_t i = 0; i < channels.size(); ++i, codes >>= bits) {
    if (i % 4 == 0) codes = take(uint32_t{0}, bits / 2);
    const int32_t code = static_cast<int32_t>(codes << (32 - bits)) >> (32 - bits);
    channels[i] = (static_cast<float>(code) + offset) * scale;
  }
}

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

static_assert(std::ranges::all_of(kSlotFormats,
                                  [](const SlotFormat& format) {
                                    return format.bits == 4 || format.bits == 6 ||
                                           format.bits % 8 == 0;
                                  }),
              "copy_out, copy_in and decode must know every type's bits");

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

uint64_t HeadLayout::bytes() const {
  Arena arena;
  const Head head(arena.charge_to(Category::kv), *this);
  return arena.used(Category::kv).value();
}

Head::Head(Arena& arena, const HeadLayout& layout)
    : window_(static_cast<uint16_t>(layout.window.value_or(0))),
      key_type_(layout.key_type),
      value_type_(layout.value_type) {
  SHEARS_ASSERT(layout.slots % kTileSlots == 0 && layout.counts <= kMaxCounts);
  const Checked start = arena.used();
  keys_ = take_vectors(arena, layout, layout.key_type);
  values_ = take_vectors(arena, layout, layout.value_type);
  counts_ = arena.take<float>(Checked(layout.counts) * layout.slots);

  // One span, since a small head would feel the padding of four.
  const size_t tiles = layout.slots / kTileSlots;
  const std::span<uint16_t> words = arena.take<uint16_t>(layout.slots + 3 * tiles);
  if (words.empty()) return;
  positions_ = words.first(layout.slots);
  live_ = SlotSet(&words[layout.slots]);
  voted_ = SlotSet(&words[layout.slots + tiles]);
  far_ = SlotSet(&words[layout.slots + 2 * tiles]);
  bytes_ = arena.since(start);
}

void Head::clear() {
  fill_spans(bytes_, std::byte{0});
  live_slots_ = 0;
}

void Head::copy_from(const Head& other) {
  SHEARS_ASSERT(other.bytes_.size() == bytes_.size());
  copy_spans(other.bytes_, bytes_);
  live_slots_ = other.live_slots_;
}

void Head::make_far(size_t slot, size_t position) {
  SHEARS_ASSERT(is_live(slot) && !far_.has(slot));
  far_.set(slot, true);
  positions_[slot] = static_cast<uint16_t>(position);
}

size_t Head::used_slots(uint64_t tokens) const {
  return static_cast<size_t>(
      std::min<uint64_t>(slots(), divide_up<uint64_t>(tokens, kStep) * kStep));
}

bool Head::is_finite(size_t first_slots) const {
  SHEARS_ASSERT(first_slots <= slots() && first_slots % kTileSlots == 0);
  bool finite =
      all_finite(keys_, key_type_, first_slots) && all_finite(values_, value_type_, first_slots);
  for (size_t first = 0; first < counts_.size(); first += slots()) {
    finite &= all_finite(&counts_[first], first_slots, kF32Exponent);
  }
  return finite;
}

size_t Head::claim(uint64_t position) {
  SHEARS_ASSERT(free_slots() > 0);
  size_t slot = 0;
  if (holds_its_window()) {
    slot = static_cast<size_t>(position % slots());
  } else {
    while (*live_.masks_from(slot) == std::numeric_limits<TileMask>::max()) slot += kTileSlots;
    slot += std::countr_one(*live_.masks_from(slot));
  }
  occupy(slot, position);
  for (size_t i = slot; i < counts_.size(); i += slots()) counts_[i] = 0;
  return slot;
}

void Head::occupy(size_t slot, uint64_t position) {
  SHEARS_ASSERT(slot < slots() && !is_live(slot));
  live_.set(slot, true);
  ++live_slots_;
  positions_[slot] = static_cast<uint16_t>(position);
}

void Head::release(size_t slot) {
  SHEARS_ASSERT(slot < slots() && is_live(slot));
  for (const SlotSet& set : {live_, voted_, far_}) set.set(slot, false);
  --live_slots_;
}

SlotRecord::SlotRecord(const HeadLayout& layout)
    : layout_(layout),
      size_(layout.counts * sizeof(float) + record_bytes(layout.key_type, layout.head_size) +
            record_bytes(layout.value_type, layout.head_size)) {
  SHEARS_ASSERT(size_ <= bytes_.size());
}

float SlotRecord::first_count() const {
  float count = 0;
  if (layout_.counts > 0) std::memcpy(&count, bytes_.data(), sizeof(count));
  return count;
}

void SlotRecord::take_from(const Head& head, size_t slot) {
  SHEARS_ASSERT(head.is_live(slot));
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

const std::byte* SlotRecord::occupy(Head& head, size_t slot) const {
  head.occupy(slot, position);
  head.voted().set(slot, voted);
  head.far().set(slot, far);
  for (size_t i = 0; i < std::min(layout_.counts, head.layout().counts); ++i) {
    std::memcpy(&head.counts()[i * head.slots() + slot], &bytes_[i * sizeof(float)], sizeof(float));
  }
  return &bytes_[layout_.counts * sizeof(float)];
}

void SlotRecord::put_into(Head& head, size_t slot) const {
  SHEARS_ASSERT(head.key_type() == layout_.key_type && head.value_type() == layout_.value_type);
  const std::byte* in = occupy(head, slot);
  const Vector key = Vector::key(head, slot);
  copy_in(in, key);
  copy_in(in + key.bytes(), Vector::value(head, slot));
}

void SlotRecord::recode_into(const Kernels& kernels, Head& head, size_t slot) const {
  const std::byte* in = occupy(head, slot);
  const auto recode = [&](SlotType from, SlotType to, const Vector& place, auto write) {
    const std::byte* bytes = std::exchange(in, in + record_bytes(from, layout_.head_size));
    if (from == to) return copy_in(bytes, place);
    std::array<float, limits::kHeadSize> channels;
    decode(bytes, from, std::span(channels).first(layout_.head_size));
    if (format_of(from).quantized != format_of(to).quantized) {
      kernels.hadamard(channels.data(), layout_.head_size);
    }
    (kernels.slots_of(to).*write)(place.all, slot, channels.data());
  };
  recode(layout_.key_type, head.key_type(), Vector::key(head, slot), &SlotKernels::write_key);
  recode(layout_.value_type, head.value_type(), Vector::value(head, slot),
         &SlotKernels::write_value);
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
