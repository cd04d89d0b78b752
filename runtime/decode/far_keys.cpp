#include "runtime/decode/far_keys.h"

namespace shears {

FarKeys::FarKeys(Arena& arena, const Shape& shape)
    : rotation_(arena, shape, 1),
      tile_(arena.take<float>(shape.head_size * kTileSlots)),
      key_(arena.take<float>(shape.head_size)) {}

void FarKeys::rescue(const Kernels& kernels, size_t layer, Head& head,
                     const StepStart& step) const {
  head.voted().for_each(head.slots(), [&](size_t slot) {
    if (head.far().has(slot) || head.age(slot, step.position) <= age(step.reach)) return;
    move(kernels, layer, head, slot, step);
  });
}

void FarKeys::move(const Kernels& kernels, size_t layer, Head& head, size_t slot,
                   const StepStart& step) const {
  const uint64_t from = step.position - head.age(slot, step.position);
  // A modulus keeps neighbours in order.
  const size_t distance = age(step.reach);
  const size_t to = step.reach - 1 - distance + static_cast<size_t>(from % (distance / 4));
  turn(kernels, layer, head, slot, static_cast<int64_t>(to - from));
  head.make_far(slot, to);
}

void FarKeys::turn(const Kernels& kernels, size_t layer, const Head& head, size_t slot,
                   int64_t distance) const {
  const SlotKernels& slots = kernels.slots_of(head.key_type());
  slots.read_keys(head.keys(), slot / kTileSlots, tile_.data());
  for (size_t i = 0; i < key_.size(); ++i) key_[i] = tile_[i * kTileSlots + slot % kTileSlots];
  hadamard_if_quantized(kernels, head.key_type(), key_.data(), key_.size());
  rotation_.set(0, distance);
  rotation_.rotate(kernels, layer, 0, key_.data(), key_.data());
  hadamard_if_quantized(kernels, head.key_type(), key_.data(), key_.size());
  slots.write_key(head.keys(), slot, key_.data());
}

}  // namespace shears
