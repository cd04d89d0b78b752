#include "runtime/cache/record.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/base/assert.h"
#include "runtime/cache/policy.h"

namespace shears {
namespace {

// Those of one vector in a SlotRecord.
size_t record_bytes(SlotType type, size_t code_bits, size_t head_size) {
  if (code_bits > 0) return sizeof(Minifloat) + head_size * code_bits / 8;
  return (format_of(type).quantized ? sizeof(Bfloat) : 0) + head_size * format_of(type).bits / 8;
}

// The numbers that one precise vector of a SlotRecord stands for.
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

// Where the channels of one slot lie in a bank's keys or values, which are matrices.
struct Vector {
  static Vector key(const Bank& bank, size_t slot) {
    const size_t rows = slot / kTileSlots * bank.head_size();
    return {bank.keys(), format_of(bank.key_type()), slot, kTileSlots, rows, slot % kTileSlots, 1};
  }
  static Vector value(const Bank& bank, size_t slot) {
    return {bank.values(), format_of(bank.value_type()), slot, bank.head_size(), slot, 0, 0};
  }

  size_t scale_bytes() const { return format.quantized ? sizeof(Bfloat) : 0; }
  size_t row(size_t channel) const { return first_row + channel * down; }
  size_t column(size_t channel) const { return first_column + channel * (1 - down); }
  std::byte* element(size_t channel) const {
    return all.elements + (row(channel) * width + column(channel)) * (format.bits / 8);
  }
  template <size_t Bits>
  Packed<Bits>* packed_column(size_t channel) const {
    return reinterpret_cast<Packed<Bits>*>(all.elements) + column(channel);
  }

  SlotVectors all;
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

using Codes = std::array<uint8_t, limits::kHeadSize>;

// Eight coarse codes fill whole bytes, the first in the lowest bits.
void copy_out(const CodeMatrix& matrix, size_t slot, std::byte* out) {
  Codes codes;
  matrix.get(slot, codes.data());
  *out++ = static_cast<std::byte>(matrix.scales[slot]);
  for (size_t first = 0; first < matrix.head_size; first += 8, out += matrix.bits) {
    uint64_t packed = 0;
    for (size_t i = 0; i < 8; ++i) packed |= uint64_t{codes[first + i]} << i * matrix.bits;
    for (size_t i = 0; i < matrix.bits; ++i) out[i] = static_cast<std::byte>(packed >> 8 * i);
  }
}

// Gives the scale.
Minifloat unpack_coarse(const std::byte* in, size_t head_size, size_t bits, Codes& codes) {
  const auto scale = static_cast<Minifloat>(*in++);
  for (size_t first = 0; first < head_size; first += 8, in += bits) {
    uint64_t packed = 0;
    for (size_t i = 0; i < bits; ++i) packed |= static_cast<uint64_t>(in[i]) << 8 * i;
    for (size_t i = 0; i < 8; ++i) {
      codes[first + i] = static_cast<uint8_t>(packed >> i * bits & ((1U << bits) - 1));
    }
  }
  return scale;
}

void copy_in(const std::byte* in, const CodeMatrix& matrix, size_t slot) {
  Codes codes;
  matrix.scales[slot] = unpack_coarse(in, matrix.head_size, matrix.bits, codes);
  matrix.put(slot, codes.data());
}

void decode(const std::byte* in, SlotType type, size_t code_bits, std::span<float> channels) {
  if (code_bits == 0) return decode(in, type, channels);
  Codes codes;
  const Minifloat scale = unpack_coarse(in, channels.size(), code_bits, codes);
  decode_codes(codes.data(), channels.size(), code_bits, scale, channels.data());
}

void read_vector(const Vector& vector, SlotType type, float* channels) {
  const size_t size = vector.all.head_size;
  if (type != SlotType::q8) {
    std::array<std::byte, limits::kHeadSize * sizeof(float)> bytes;
    copy_out(vector, bytes.data());
    return decode(bytes.data(), type, {channels, size});
  }
  // Every token that becomes coarse is read this way.
  const float scale = to_float(vector.all.scales[vector.slot]);
  const auto* codes = reinterpret_cast<const int8_t*>(vector.element(0));
  const size_t stride = vector.down == 1 ? vector.width : 1;
  for (size_t i = 0; i < size; ++i) channels[i] = static_cast<float>(codes[i * stride]) * scale;
}

size_t counts_in(const BankLayout& layout) { return layout.guesses ? 1 : layout.counts; }

}  // namespace

SlotRecord::SlotRecord(const BankLayout& layout)
    : layout_(layout),
      key_start_(counts_in(layout) * sizeof(float) + (layout.guesses ? sizeof(Minifloat) : 0)),
      value_start_(key_start_ + record_bytes(layout.key_type, layout.bits.keys, layout.head_size)),
      size_(value_start_ + record_bytes(layout.value_type, layout.bits.values, layout.head_size)) {
  SHEARS_ASSERT(size_ <= bytes_.size());
}

float SlotRecord::first_count() const {
  float count = 0;
  if (counts_in(layout_) > 0) std::memcpy(&count, bytes_.data(), sizeof(count));
  return count;
}

Minifloat SlotRecord::guess() const {
  return layout_.guesses ? static_cast<Minifloat>(bytes_[sizeof(float)]) : kPlainGuess;
}

void SlotRecord::take_from(const Bank& bank, size_t slot) {
  SHEARS_ASSERT(bank.is_live(slot));
  position = bank.position(slot);
  voted = bank.voted().has(slot);
  far = bank.far().has(slot);
  weak = bank.has_guesses() && bank.weak().has(slot);
  for (size_t i = 0; i < layout_.counts; ++i) {
    std::memcpy(&bytes_[i * sizeof(float)], &bank.counts()[i * bank.slots() + slot], sizeof(float));
  }
  if (bank.has_guesses()) {
    const float count = static_cast<float>(bank.short_counts()[slot]) * kCountUnit;
    std::memcpy(bytes_.data(), &count, sizeof(count));
    bytes_[sizeof(count)] = static_cast<std::byte>(bank.guesses()[slot]);
  }
  if (bank.is_coarse()) {
    copy_out(bank.coded_keys(), slot, &bytes_[key_start_]);
    copy_out(bank.coded_values(), slot, &bytes_[value_start_]);
  } else {
    copy_out(Vector::key(bank, slot), &bytes_[key_start_]);
    copy_out(Vector::value(bank, slot), &bytes_[value_start_]);
  }
}

void SlotRecord::occupy(Bank& bank, size_t slot) const {
  bank.occupy(slot, position);
  bank.voted().set(slot, voted);
  bank.far().set(slot, far);
  for (size_t i = 0; i < std::min(counts_in(layout_), bank.layout().counts); ++i) {
    std::memcpy(&bank.counts()[i * bank.slots() + slot], &bytes_[i * sizeof(float)], sizeof(float));
  }
  if (!bank.has_guesses()) return;
  const float units = first_count() > 0 ? first_count() / kCountUnit : 0;  // NaN fails this.
  bank.short_counts()[slot] = static_cast<uint16_t>(std::min<float>(units, UINT16_MAX));
  bank.guesses()[slot] = guess();
  bank.weak().set(slot, weak);
}

void SlotRecord::put_into(Bank& bank, size_t slot) const {
  SHEARS_ASSERT(bank.bits() == layout_.bits);
  occupy(bank, slot);
  if (bank.is_coarse()) {
    copy_in(&bytes_[key_start_], bank.coded_keys(), slot);
    copy_in(&bytes_[value_start_], bank.coded_values(), slot);
  } else {
    SHEARS_ASSERT(bank.key_type() == layout_.key_type && bank.value_type() == layout_.value_type);
    copy_in(&bytes_[key_start_], Vector::key(bank, slot));
    copy_in(&bytes_[value_start_], Vector::value(bank, slot));
  }
}

void SlotRecord::recode_into(const Kernels& kernels, Bank& bank, size_t slot) const {
  SHEARS_ASSERT(!layout_.is_coarse() && !bank.is_coarse());
  occupy(bank, slot);
  const auto recode = [&](size_t start, SlotType from, SlotType to, const Vector& place,
                          auto write) {
    if (from == to) return copy_in(&bytes_[start], place);
    std::array<float, limits::kHeadSize> channels;
    decode(&bytes_[start], from, std::span(channels).first(layout_.head_size));
    if (format_of(from).quantized != format_of(to).quantized) {
      kernels.hadamard(channels.data(), layout_.head_size);
    }
    (kernels.slots_of(to).*write)(place.all, slot, channels.data());
  };
  recode(key_start_, layout_.key_type, bank.key_type(), Vector::key(bank, slot),
         &SlotKernels::write_key);
  recode(value_start_, layout_.value_type, bank.value_type(), Vector::value(bank, slot),
         &SlotKernels::write_value);
}

void SlotRecord::decode_key(float* key) const {
  decode(&bytes_[key_start_], layout_.key_type, layout_.bits.keys, {key, layout_.head_size});
}

void SlotRecord::decode_value(float* value) const {
  decode(&bytes_[value_start_], layout_.value_type, layout_.bits.values,
         {value, layout_.head_size});
}

void read_key(const Bank& bank, size_t slot, float* key) {
  read_vector(Vector::key(bank, slot), bank.key_type(), key);
}

void read_value(const Bank& bank, size_t slot, float* value) {
  read_vector(Vector::value(bank, slot), bank.value_type(), value);
}

void move_slot(Bank& from, size_t slot, Bank& to) {
  SlotRecord record(from);
  record.take_from(from, slot);
  from.release(slot);
  record.put_into(to, to.first_free_slot());
}

void swap_slots(Bank& bank, size_t from, size_t to) {
  SlotRecord moved(bank);
  moved.take_from(bank, from);
  bank.release(from);
  if (bank.is_live(to)) {
    SlotRecord displaced(bank);
    displaced.take_from(bank, to);
    bank.release(to);
    displaced.put_into(bank, from);
  }
  moved.put_into(bank, to);
}

}  // namespace shears
