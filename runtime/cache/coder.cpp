#include "runtime/cache/coder.h"

#include <algorithm>
#include <cmath>

#include "runtime/base/assert.h"
#include "runtime/cache/budget.h"

namespace shears {
namespace {

constexpr size_t kMinEpochShift = 7;
constexpr size_t kEpochsInReach = 64;

// Enough that the error of a mean is far below the spread about it.
constexpr size_t kFittedSlots = 128;

}  // namespace

Epochs::Epochs(const Shape& shape) : shift_(kMinEpochShift) {
  const size_t reach = key_reach_of(shape);
  while (reach > kEpochsInReach << shift_) ++shift_;
  count_ = round_up_to_tile(divide_up(reach, length()) + 1);
}

size_t Epochs::count_up_to(uint64_t now) const {
  return round_up_to_tile(static_cast<size_t>(std::min<uint64_t>((now >> shift_) + 1, count_)));
}

void Epochs::find_distances(const Bank& bank, SlotBlock block, uint64_t now, size_t limit,
                            uint16_t* distances) const {
  const auto low = static_cast<uint16_t>(now);
  const auto within = static_cast<uint16_t>(now % length());
  const auto last = static_cast<int16_t>(limit - 1);
  const uint16_t* positions = bank.positions() + block.first;
  for (size_t tile = 0; tile < block.tiles * kTileSlots; tile += kTileSlots) {
    std::array<uint16_t, kTileSlots> own;
    for (size_t i = 0; i < kTileSlots; ++i) {
      const auto age = static_cast<uint16_t>(low - positions[tile + i]);
      const auto before = static_cast<uint16_t>(age - within - 1);
      const auto distance = static_cast<int16_t>(age <= within ? 0 : (before >> shift_) + 1);
      own[i] = static_cast<uint16_t>(distance < last ? distance : last);
    }
    std::ranges::copy(own, distances + tile);
  }
}

Coder::Coder(const Kernels& kernels, const Shape& shape, const LayerShape& layer,
             std::span<Bfloat> codebook)
    : kernels_(kernels), size_(layer.head_size), codebook_(codebook), epochs_(shape) {
  for (size_t i = 0; i < size_ / 2; ++i) frequencies_[i] = shape.rope_frequency(layer.rope, i);
}

void Coder::rotate(float* key, double positions) const {
  for (size_t i = 0; i < size_ / 2; ++i) {
    const auto cosine = static_cast<float>(std::cos(positions * frequencies_[i]));
    const auto sine = static_cast<float>(std::sin(positions * frequencies_[i]));
    const float even = key[2 * i];
    key[2 * i] = even * cosine - key[2 * i + 1] * sine;
    key[2 * i + 1] = even * sine + key[2 * i + 1] * cosine;
  }
}

// The attention sinks are unlike all other tokens, and pins are never coarsened.
void Coder::fit(const Bank& precise, uint64_t now, size_t pinned) const {
  Channels keys{};
  Channels values{};
  float count = 0;
  const size_t stride = divide_up(precise.live_slots() + 1, kFittedSlots);
  for (size_t slot = pinned; slot < precise.slots(); slot += stride) {
    if (!precise.is_live(slot)) continue;
    Channels vector;
    read_key(precise, slot, vector.data());
    kernels_.hadamard(vector.data(), size_);
    rotate(vector.data(), -static_cast<double>(precise.key_position(slot, now)));
    kernels_.add_scaled(vector.data(), 1, size_, keys.data());
    read_value(precise, slot, vector.data());
    kernels_.add_scaled(vector.data(), 1, size_, values.data());
    ++count;
  }
  const float weight = 1 / std::max(count, 1.0F);
  for (size_t i = 0; i < size_; ++i) {
    // A pair that RoPE turns far within an epoch has little mean over it.
    const double angle = frequencies_[i / 2] * static_cast<double>(epochs_.length()) / 2;
    const auto left = static_cast<float>(angle > 0 ? std::sin(angle) / angle : 1);
    codebook_.key_means[i] = to_bfloat(keys[i] * weight * left);
    codebook_.value_means[i] = to_bfloat(values[i] * weight);
  }
}

const Coder::Channels& Coder::key_offset(uint64_t position) {
  if (epochs_.middle_of(position) == offset_middle_) return offset_;
  offset_middle_ = epochs_.middle_of(position);
  for (size_t i = 0; i < size_; ++i) offset_[i] = to_float(codebook_.key_means[i]);
  rotate(offset_.data(), static_cast<double>(offset_middle_));
  return offset_;
}

void Coder::encode_key(float* key, uint64_t position) {
  kernels_.add_scaled(key_offset(position).data(), -1, size_, key);
  kernels_.hadamard(key, size_);
}

void Coder::decode_key(float* key, uint64_t position) {
  kernels_.hadamard(key, size_);
  kernels_.add_scaled(key_offset(position).data(), 1, size_, key);
}

void Coder::coarsen(Bank& precise, size_t slot, uint64_t now, Bank& coarse) {
  SHEARS_ASSERT(precise.key_type() == SlotType::q8 && precise.value_type() == SlotType::q8);
  const size_t to = coarse.first_free_slot();
  Channels vector;
  read_key(precise, slot, vector.data());
  kernels_.hadamard(vector.data(), size_);
  encode_key(vector.data(), precise.key_position(slot, now));
  coarse.coded_keys().write(to, vector.data());

  read_value(precise, slot, vector.data());
  for (size_t i = 0; i < size_; ++i) vector[i] -= to_float(codebook_.value_means[i]);
  coarse.coded_values().write(to, vector.data());

  coarse.occupy(to, precise.position(slot));
  for (const auto set : {&Bank::voted, &Bank::far, &Bank::weak}) {
    (coarse.*set)().set(to, (precise.*set)().has(slot));
  }
  coarse.short_counts()[to] = precise.short_counts()[slot];
  coarse.guesses()[to] = precise.guesses()[slot];
  precise.release(slot);
}

void Coder::restore(const SlotRecord& record, uint64_t now, Bank& precise, size_t slot) {
  record.occupy(precise, slot);
  Channels vector;
  record.decode_key(vector.data());
  decode_key(vector.data(), precise.key_position(slot, now));
  hadamard_if_quantized(kernels_, precise.key_type(), vector.data(), size_);
  kernels_.slots_of(precise.key_type()).write_key(precise.keys(), slot, vector.data());

  record.decode_value(vector.data());
  for (size_t i = 0; i < size_; ++i) vector[i] += to_float(codebook_.value_means[i]);
  if (!format_of(precise.value_type()).quantized) kernels_.hadamard(vector.data(), size_);
  kernels_.slots_of(precise.value_type()).write_value(precise.values(), slot, vector.data());
}

}  // namespace shears
