#include "runtime/decode/rope.h"

#include <array>
#include <cmath>
#include <cstring>

#include "runtime/base/assert.h"
#include "runtime/cache/coder.h"

namespace shears {

RopeTable::Angles::Angles(Arena& arena, size_t pairs, size_t rows)
    : frequencies(arena.take<double>(pairs)),
      cosines(arena, pairs > 0 ? rows : 0, 2 * pairs),
      sines(arena, pairs > 0 ? rows : 0, 2 * pairs) {}

void RopeTable::Angles::build(const Shape& shape, RopeKind kind) const {
  for (size_t i = 0; i < frequencies.size(); ++i) frequencies[i] = shape.rope_frequency(kind, i);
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
      local_(arena, shape.local_rope_base ? shape.head_size_for(RopeKind::local) / 2 : 0, rows) {}

void RopeTable::build(const Shape& shape) const {
  global_.build(shape, RopeKind::global);
  local_.build(shape, RopeKind::local);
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

void KeyRotator::rotate(const Kernels& kernels, const Shape& shape, const LayerShape& layer,
                        const Bank& bank, size_t slot, uint64_t from, uint64_t to) const {
  SHEARS_ASSERT(bank.is_live(slot));
  std::array<float, limits::kHeadSize> key;
  rope_.set(0, static_cast<int64_t>(to - from));
  if (bank.is_coarse()) {
    Coder coder(kernels, shape, layer, bank.codebook());
    bank.coded_keys().read(slot, key.data());
    coder.decode_key(key.data(), from);
    rope_.rotate(kernels, layer, 0, key.data(), key.data());
    coder.encode_key(key.data(), to);
    return bank.coded_keys().write(slot, key.data());
  }
  read_key(bank, slot, key.data());
  hadamard_if_quantized(kernels, bank.key_type(), key.data(), layer.head_size);
  rope_.rotate(kernels, layer, 0, key.data(), key.data());
  hadamard_if_quantized(kernels, bank.key_type(), key.data(), layer.head_size);
  kernels.slots_of(bank.key_type()).write_key(bank.keys(), slot, key.data());
}

}  // namespace shears
