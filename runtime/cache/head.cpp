#include "runtime/cache/head.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace shears {
namespace {

SlotVectors take_vectors(Arena& arena, const HeadLayout& layout, SlotType type) {
  const SlotFormat& format = format_of(type);
  const Checked bytes = Checked(layout.slots) * (layout.head_size * format.bits / 8);
  return {.elements = arena.take<std::byte>(bytes).data(),
          .scales = arena.take<Bfloat>(format.quantized ? layout.slots : 0).data(),
          .head_size = layout.head_size};
}

}  // namespace

uint64_t HeadLayout::bytes() const {
  Arena arena;
  const Head head(arena.charge_to(Category::kv), *this);
  return arena.used(Category::kv).value();
}

Head::Head(Arena& arena, const HeadLayout& layout)
    : window_(static_cast<uint16_t>(layout.window)),
      key_type_(layout.key_type),
      value_type_(layout.value_type) {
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
  copy_spans(other.bytes_, bytes_);
  live_slots_ = other.live_slots_;
}

void Head::make_far(size_t slot, size_t position) {
  far_.set(slot, true);
  positions_[slot] = static_cast<uint16_t>(position);
}

size_t Head::claim(uint64_t position) {
  size_t slot = 0;
  while (*live_.masks_from(slot) == std::numeric_limits<TileMask>::max()) slot += kTileSlots;
  slot += std::countr_one(*live_.masks_from(slot));
  occupy(slot, position);
  for (size_t i = slot; i < counts_.size(); i += slots()) counts_[i] = 0;
  return slot;
}

void Head::occupy(size_t slot, uint64_t position) {
  live_.set(slot, true);
  ++live_slots_;
  positions_[slot] = static_cast<uint16_t>(position);
}

void Head::release(size_t slot) {
  for (const SlotSet& set : {live_, voted_, far_}) set.set(slot, false);
  --live_slots_;
}

}  // namespace shears
