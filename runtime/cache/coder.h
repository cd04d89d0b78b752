// From precise slots to coarse ones, and back.
//
// Much of a key or a value is the same for all of a head's tokens, and would waste the few bits of
// a code. So a coarse bank has a *codebook*: the mean of the keys before RoPE, and the mean of the
// values. A key loses its mean as RoPE rotates that in the key's *epoch*, a stretch of positions.
// Attention gives both means back.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/cache/bank.h"
#include "runtime/cache/record.h"
#include "runtime/model/shape.h"

namespace shears {

struct Codebook {
  explicit Codebook(std::span<Bfloat> all)
      : key_means(all.first(all.size() / 2)), value_means(all.last(all.size() / 2)) {}

  std::span<Bfloat> key_means;
  std::span<Bfloat> value_means;  // After the Hadamard transform.
};

// A model's epochs. Each is a multiple of 128 positions, and about 64 of them cover its reach.
class Epochs {
 public:
  explicit Epochs(const Shape& shape);

  size_t length() const { return size_t{1} << shift_; }
  // How many can hold a key within the reach of a query, in whole tiles.
  size_t count() const { return count_; }
  uint64_t middle_of(uint64_t position) const {
    return (position >> shift_ << shift_) + length() / 2;
  }

  // For each slot of a block, how many epochs before that of `now` its key lies, and below `limit`.
  void find_distances(const Bank& bank, SlotBlock block, uint64_t now, size_t limit,
                      uint16_t* distances) const;
  // A bound on those, for a conversation that stands at `now`.
  size_t count_up_to(uint64_t now) const;

 private:
  size_t shift_;
  size_t count_;
};

class Coder {
 public:
  // `codebook` must outlive it.
  Coder(const Kernels& kernels, const Shape& shape, const LayerShape& layer,
        std::span<Bfloat> codebook);

  // Sets the codebook from the keys and values that a precise bank holds, but for its first
  // `pinned`.
  void fit(const Bank& precise, uint64_t now, size_t pinned) const;

  // Moves a slot that is not pinned from a bank of q8 to the lowest free one of a coarse bank.
  void coarsen(Bank& precise, size_t slot, uint64_t now, Bank& coarse);
  // Puts a coarse record into a free slot of a precise bank.
  void restore(const SlotRecord& record, uint64_t now, Bank& precise, size_t slot);

  // Between a key as RoPE rotated it to `position`, and the numbers that a coarse bank quantizes.
  void encode_key(float* key, uint64_t position);
  void decode_key(float* key, uint64_t position);

 private:
  using Channels = std::array<float, limits::kHeadSize>;

  void rotate(float* key, double positions) const;
  const Channels& key_offset(uint64_t position);

  const Kernels& kernels_;
  size_t size_;
  Codebook codebook_;
  Epochs epochs_;
  std::array<double, limits::kHeadSize / 2> frequencies_;
  Channels offset_;
  uint64_t offset_middle_ = 0;  // Of the epoch that `offset_` is for. None has this one.
};

}  // namespace shears
