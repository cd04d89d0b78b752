#include "runtime/decode/rope.h"

#include <cmath>
#include <cstring>

#include "runtime/base/assert.h"

namespace shears {

RopeTable::Angles::Angles(Arena& arena, size_t pairs, size_t rows)
    : frequencies(arena.take<double>(pairs)),
      cosines(arena, pairs > 0 ? rows : 0, 2 * pairs),
      sines(arena, pairs > 0 ? rows : 0, 2 * pairs) {}

void RopeTable::Angles::build(const Rope& rope) const {
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const double exponent = -static_cast<double>(i) / static_cast<double>(frequencies.size());
    const double divisor = rope.divisors ? (*rope.divisors)[i] : 1;
    frequencies[i] = std::pow(rope.base, exponent) / (rope.scale * divisor);
  }
}

void RopeTable::Angles::set(size_t row, int64_t position) const {
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const double angle = static_cast<double>(position) * frequencies[i];
    const auto sine = static_cast<float>(std::sin(angle));
    cosines[row][2 * i] = cosines[row][2 * i + 1] = static_cast<float>(std::cos(angle));
    sines[row][2 * i] = -sine;
    sines[row][2 * i + 1] = sine;
  }
}

RopeTable::RopeTable(Arena& arena, const Shape& shape, size_t rows)
    : global_(arena, shape.rope ? shape.head_size / 2 : 0, rows),
      local_(arena, shape.local_rope_base ? shape.head_size / 2 : 0, rows) {}

void RopeTable::build(const Shape& shape) const {
  if (shape.rope) global_.build(*shape.rope);
  if (shape.local_rope_base) local_.build({.base = *shape.local_rope_base});
}

void RopeTable::set(size_t row, int64_t position) const {
  global_.set(row, position);
  local_.set(row, position);
}

void RopeTable::rotate(const Kernels& kernels, const LayerShape& layer, size_t row,
                       const float* vector, float* output) const {
  if (layer.rope == RopeKind::none) {
    std::memmove(output, vector, layer.head_size * sizeof(float));
    return;
  }
  const Angles& angles = layer.rope == RopeKind::local ? local_ : global_;
  SHEARS_ASSERT(2 * angles.frequencies.size() == layer.head_size);
  kernels.rope(vector, angles.cosines[row], angles.sines[row], layer.head_size, output);
}

void KeyRotator::rotate(const Kernels& kernels, const LayerShape& layer, const Head& head,
                        size_t slot, int64_t distance) const {
  SHEARS_ASSERT(head.is_live(slot));
  const std::span<float> key = scratch_.first(layer.head_size);
  const std::span<float> tile = scratch_.subspan(key.size());  // [channel][slot]
  const SlotKernels& slots = kernels.slots_of(head.key_type());
  slots.read_keys(head.keys(), slot / kTileSlots, tile.data());
  for (size_t i = 0; i < layer.head_size; ++i) key[i] = tile[i * kTileSlots + slot % kTileSlots];
  hadamard_if_quantized(kernels, head.key_type(), key.data(), layer.head_size);
  rope_.set(0, distance);
  rope_.rotate(kernels, layer, 0, key.data(), key.data());
  hadamard_if_quantized(kernels, head.key_type(), key.data(), layer.head_size);
  slots.write_key(head.keys(), slot, key.data());
}

}  // namespace shears
