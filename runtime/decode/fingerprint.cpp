#include "runtime/decode/fingerprint.h"

#include <array>
#include <bit>

#include "runtime/base/hash.h"

namespace shears {
namespace {

constexpr size_t kBiases = 16;  // Every matrix has this many rows.

void add_sample(Hash& hash, const Matrix& matrix) {
  if (matrix.empty()) return;
  std::array<float, kLongBlockColumns> room{};
  std::array<std::byte, sizeof(room)> scratch{};
  const std::span<float> values = std::span(room).first(std::min(room.size(), matrix.columns()));
  for (const size_t row : {size_t{0}, matrix.panels() / 2 * kPanelRows}) {
    matrix.read_row(row, scratch, values);
    hash.add(std::as_bytes(values));
  }
  hash.add(std::as_bytes(matrix.bias().first(std::min(matrix.bias().size(), kBiases))));
}

}  // namespace

uint64_t fingerprint_of(const Engine& engine) {
  const Shape& shape = engine.shape();
  Hash hash;
  for (const size_t size : {shape.layers, shape.width, shape.heads, shape.kv_heads, shape.head_size,
                            shape.vocabulary, shape.trained_context, shape.window.value_or(0)}) {
    hash.add(size);
  }
  // What a model lacks is hashed as zeros.
  const Rope rope = shape.rope.value_or(Rope{.base = 0});
  for (const double value : {rope.base, rope.scale, shape.local_rope_base.value_or(0)}) {
    hash.add(std::bit_cast<uint64_t>(value));
  }
  const auto divisors = rope.divisors.value_or(std::array<float, limits::kHeadSize / 2>{});
  hash.add(std::as_bytes(std::span(divisors).first(shape.head_size / 2)));
  add_sample(hash, engine.weights().embedding);
  for (const LayerWeights& layer : engine.weights().layers) {
    for (const Matrix* matrix : {&layer.query, &layer.key, &layer.value, &layer.attention_output,
                                 &layer.gate, &layer.up, &layer.down}) {
      add_sample(hash, *matrix);
    }
    hash.add(std::as_bytes(layer.feed_forward_norm.gains.values));
    hash.add(std::as_bytes(layer.balance));  // Keys are stored divided by it.
  }
  return hash.value();
}

}  // namespace shears
