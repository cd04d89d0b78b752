#include "runtime/decode/rotations.h"

#include <cmath>
#include <cstring>

namespace shears {

Rotations::Table::Table(Arena& arena, size_t pairs, size_t rows)
    : frequencies(arena.take<double>(pairs)),
      cosines(arena, pairs > 0 ? rows : 0, 2 * pairs),
      sines(arena, pairs > 0 ? rows : 0, 2 * pairs) {}

void Rotations::Table::set(size_t row, int64_t position) const {
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const double angle = static_cast<double>(position) * frequencies[i];
    const auto sine = static_cast<float>(std::sin(angle));
    cosines[row][2 * i] = cosines[row][2 * i + 1] = static_cast<float>(std::cos(angle));
    sines[row][2 * i] = -sine;
    sines[row][2 * i + 1] = sine;
  }
}

Rotations::Rotations(Arena& arena, const Shape& shape, size_t rows)
    : head_size_(shape.head_size),
      unrotated_(shape.has_learned_positions() ? ~LayerSet() : shape.unrotated),
      windowed_(shape.window_rope_base > 0 ? shape.windowed : LayerSet()),
      usual_(arena, unrotated_.all() ? 0 : head_size_ / 2, rows),
      for_windows_(arena, windowed_.none() ? 0 : head_size_ / 2, rows) {}

void Rotations::build(const Shape& shape) const {
  const auto frequency = [&](double base, size_t pair) {
    return std::pow(base, -static_cast<double>(2 * pair) / static_cast<double>(head_size_));
  };
  for (size_t i = 0; i < usual_.frequencies.size(); ++i) {
    const double divisor = shape.rope_divisors[0] == 0 ? 1 : shape.rope_divisors[i];
    usual_.frequencies[i] = frequency(shape.rope_base, i) / (shape.rope_scale * divisor);
  }
  for (size_t i = 0; i < for_windows_.frequencies.size(); ++i) {
    for_windows_.frequencies[i] = frequency(shape.window_rope_base, i);
  }
}

void Rotations::set(size_t row, int64_t position) const {
  usual_.set(row, position);
  for_windows_.set(row, position);
}

void Rotations::rotate(const Kernels& kernels, size_t layer, size_t row, const float* vector,
                       float* output) const {
  if (unrotated_[layer]) {
    std::memmove(output, vector, head_size_ * sizeof(float));
    return;
  }
  const Table& table = windowed_[layer] ? for_windows_ : usual_;
  kernels.rope(vector, table.cosines[row], table.sines[row], head_size_, output);
}

}  // namespace shears
