#include "runtime/cache/bank.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "runtime/base/assert.h"
#include "runtime/base/finite.h"

namespace shears {
namespace {

// Those of each array for one tile, in the order of Bank::Array.
std::array<size_t, Bank::whole_array> array_bytes(const BankLayout& layout) {
  const auto elements = [&](SlotType type, size_t bits) {
    return layout.is_coarse() ? code_tile_bytes(layout.head_size, bits)
                              : kTileSlots * layout.head_size * format_of(type).bits / 8;
  };
  const auto scales = [&](SlotType type) {
    if (layout.is_coarse()) return kTileSlots * sizeof(Minifloat);
    return format_of(type).quantized ? kTileSlots * sizeof(Bfloat) : 0;
  };
  return {elements(layout.key_type, layout.bits.keys),
          elements(layout.value_type, layout.bits.values),
          kTileSlots * (layout.guesses ? sizeof(uint16_t) : layout.counts * sizeof(float)),
          scales(layout.key_type),
          scales(layout.value_type),
          kTileSlots * sizeof(uint16_t),
          layout.guesses ? kTileSlots * sizeof(Minifloat) : 0,
          sizeof(TileMask),
          sizeof(TileMask),
          sizeof(TileMask),
          layout.guesses ? sizeof(TileMask) : 0};
}

size_t whole_bytes(const BankLayout& layout) {
  if (!layout.guesses || layout.slots == 0) return 0;
  return (layout.is_coarse() ? codebook_size(layout.head_size) : layout.head_size) * sizeof(Bfloat);
}

// `slots` is a whole number of tiles. Codes are always finite, so only their scales can fail.
bool slots_are_finite(const SlotVectors& vectors, SlotType type, size_t slots) {
  if (format_of(type).quantized) return all_finite(vectors.scales, slots, kBf16Exponent);
  const size_t count = slots * vectors.head_size;
  return type == SlotType::f16 ? all_finite(vectors.elements, count, kF16Exponent)
                               : all_finite(vectors.elements, count, kF32Exponent);
}

// The tiles of `to` start no later than those of `from`, whose scales it shares.
void recode_tiles(const CodeMatrix& from, const CodeMatrix& to, size_t slots,
                  std::span<float> scratch) {
  if (from.bits == to.bits) {
    std::memmove(to.tiles, from.tiles, slots / kTileSlots * code_tile_bytes(to.head_size, to.bits));
    return;
  }
  for (size_t first = 0; first < slots; first += kTileSlots) {
    for (size_t i = 0; i < kTileSlots; ++i) from.read(first + i, &scratch[i * from.head_size]);
    for (size_t i = 0; i < kTileSlots; ++i) to.write(first + i, &scratch[i * from.head_size]);
  }
}

}  // namespace

BankLayout BankLayout::with_slots(size_t count) const {
  BankLayout layout = *this;
  layout.slots = count;
  return layout;
}

BankLayout BankLayout::as_coarse(size_t count, CodeBits code_bits) const {
  BankLayout layout = with_slots(count);
  layout.bits = code_bits;
  return layout;
}

size_t BankLayout::tile_bytes() const {
  size_t sum = 0;
  for (const size_t bytes : array_bytes(*this)) sum += bytes;
  return sum;
}

uint64_t BankLayout::packed_bytes() const {
  return uint64_t{slots / kTileSlots} * tile_bytes() + whole_bytes(*this);
}

Bank::Bank(std::byte* bytes, const BankLayout& layout)
    : bytes_(bytes),
      slots_(static_cast<uint32_t>(layout.slots)),
      head_size_(static_cast<uint16_t>(layout.head_size)),
      window_(static_cast<uint16_t>(layout.window.value_or(0))),
      key_type_(layout.key_type),
      value_type_(layout.value_type),
      counts_(static_cast<uint8_t>(layout.counts)),
      guesses_(layout.guesses),
      bits_(layout.bits) {
  SHEARS_ASSERT(layout.slots % kTileSlots == 0 && layout.counts <= kMaxCounts);
  size_t index = 0;
  for (const size_t size : array_bytes(layout)) {
    starts_[index + 1] = static_cast<uint16_t>(starts_[index] + size / 2);
    ++index;
  }
}

std::span<std::byte> Bank::bytes_of(size_t index) const {
  if (index == whole_array) return {array<std::byte>(index), whole_bytes(layout())};
  return {array<std::byte>(index), array<std::byte>(index + 1)};
}

std::span<std::byte> Bank::bytes() const {
  const std::span<std::byte> last = bytes_of(whole_array);
  return {bytes_, last.data() + last.size()};
}

void Bank::clear() {
  std::ranges::fill(bytes(), std::byte{0});
  live_slots_ = 0;
}

void Bank::copy_from(const Bank& other, std::byte* bytes) {
  *this = other;
  bytes_ = bytes;
  std::ranges::copy(other.bytes(), bytes);
}

void Bank::make_far(size_t slot, size_t position) {
  SHEARS_ASSERT(is_live(slot) && !far().has(slot));
  far().set(slot, true);
  positions()[slot] = static_cast<uint16_t>(position);
}

CodeMatrix Bank::coded_keys() const {
  return {array<std::byte>(key_array), array<Minifloat>(key_scale_array), head_size_, bits_.keys,
          CodeMatrix::Holds::keys};
}

CodeMatrix Bank::coded_values() const {
  return {array<std::byte>(value_array), array<Minifloat>(value_scale_array), head_size_,
          bits_.values, CodeMatrix::Holds::values};
}

size_t Bank::used_slots(uint64_t tokens) const {
  return static_cast<size_t>(
      std::min<uint64_t>(slots(), divide_up<uint64_t>(tokens, kStep) * kStep));
}

bool Bank::is_finite(size_t first_slots) const {
  SHEARS_ASSERT(first_slots <= slots() && first_slots % kTileSlots == 0);
  if (is_coarse()) return all_finite(codebook().data(), codebook().size(), kBf16Exponent);
  bool finite = slots_are_finite(keys(), key_type_, first_slots) &&
                slots_are_finite(values(), value_type_, first_slots);
  if (guesses_) finite &= all_finite(summary().data(), head_size_, kBf16Exponent);
  for (size_t first = 0; first < counts().size(); first += slots()) {
    finite &= all_finite(counts().subspan(first, first_slots));
  }
  return finite;
}

size_t Bank::first_free_slot() const {
  SHEARS_ASSERT(free_slots() > 0);
  const TileMask* masks = live().masks_from(0);
  size_t tile = 0;
  while (masks[tile] == std::numeric_limits<TileMask>::max()) ++tile;
  return tile * kTileSlots + std::countr_one(masks[tile]);
}

size_t Bank::claim(uint64_t position) {
  const size_t slot =
      holds_its_window() ? static_cast<size_t>(position % slots()) : first_free_slot();
  occupy(slot, position);
  for (size_t i = slot; i < counts().size(); i += slots()) counts()[i] = 0;
  if (guesses_) short_counts()[slot] = 0;
  return slot;
}

void Bank::occupy(size_t slot, uint64_t position) {
  SHEARS_ASSERT(slot < slots() && !is_live(slot));
  live().set(slot, true);
  ++live_slots_;
  positions()[slot] = static_cast<uint16_t>(position);
}

void Bank::release(size_t slot) {
  SHEARS_ASSERT(slot < slots() && is_live(slot));
  for (const SlotSet& set : {live(), voted(), far()}) set.set(slot, false);
  if (guesses_) weak().set(slot, false);
  --live_slots_;
}

void Bank::unclaim(size_t slot) {
  SHEARS_ASSERT(slot < slots() && is_live(slot));
  live().set(slot, false);
  --live_slots_;
}

void Bank::forget_attention() const {
  std::ranges::fill(counts(), 0.0F);
  std::ranges::fill(short_counts(), 0);
  voted().clear(slots());
  if (guesses_) weak().clear(slots());
}

void Bank::move(std::byte* bytes, size_t slots) {
  begin_move(bytes, slots);
  finish_move(bytes, slots);
}

// Arrays keep their order. So those that move down can do so from the first on, and then those that
// move up from the last on, and none overwrites another that has yet to move.
void Bank::begin_move(std::byte* bytes, size_t slots) const {
  SHEARS_ASSERT(counts_ == 0 && slots >= live_slots_);
  const Bank moved(bytes, layout().with_slots(slots));
  for (size_t index = 0; slots_ > 0 && index <= whole_array; ++index) {
    const std::span<std::byte> from = bytes_of(index);
    const std::span<std::byte> to = moved.bytes_of(index);
    if (to.data() < from.data()) {
      std::memmove(to.data(), from.data(), std::min(from.size(), to.size()));
    }
  }
}

void Bank::finish_move(std::byte* bytes, size_t slots) {
  Bank moved(bytes, layout().with_slots(slots));
  for (size_t index = whole_array + 1; index-- > 0;) {
    const std::span<std::byte> from = bytes_of(index);
    const std::span<std::byte> to = moved.bytes_of(index);
    const size_t kept = std::min(from.size(), to.size());
    if (kept > 0 && to.data() > from.data()) std::memmove(to.data(), from.data(), kept);
    std::ranges::fill(to.subspan(kept), std::byte{0});
  }
  moved.live_slots_ = live_slots_;
  *this = moved;
}

void Bank::recode(CodeBits bits, std::span<float> scratch) {
  SHEARS_ASSERT(bits.keys <= bits_.keys && bits.values <= bits_.values);
  if (bits == bits_) return;
  Bank recoded(bytes_, layout().as_coarse(slots_, bits));
  for (const auto matrix : {&Bank::coded_keys, &Bank::coded_values}) {
    const CodeMatrix from = (this->*matrix)();
    CodeMatrix to = (recoded.*matrix)();
    to.scales = from.scales;
    recode_tiles(from, to, slots_, scratch);
  }
  const std::span<std::byte> rest = bytes().subspan(array<std::byte>(count_array) - bytes_);
  std::memmove(recoded.array<std::byte>(count_array), rest.data(), rest.size());
  recoded.live_slots_ = live_slots_;
  *this = recoded;
}

bool Head::holds_all(uint64_t tokens) const {
  if (precise.live_slots() != tokens || precise.far().any(precise.slots())) return false;
  for (size_t slot = 0; slot < tokens; ++slot) {
    if (!precise.is_live(slot) || precise.position(slot) != static_cast<uint16_t>(slot))
      return false;
  }
  return true;
}

}  // namespace shears
