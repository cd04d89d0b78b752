// A copy of a sequence as it stood at one position, to go back to after eviction.
#pragma once

#include <cstdint>

#include "runtime/decode/sequence.h"

namespace shears {

class CacheCheckpoint {
 public:
  // Without a `copy` to keep it in, there never is one.
  explicit CacheCheckpoint(Sequence* copy = nullptr) : copy_(copy) {}

  // It is taken when the sequence has read that many tokens.
  void plan_at(uint64_t position) { due_ = copy_ == nullptr ? kNever : position; }
  uint64_t tokens_until_due(uint64_t position) const {
    return due_ > position ? due_ - position : kNever;
  }
  void take_if_due(const Sequence& sequence) {
    const Cache& cache = sequence.cache();
    if (cache.position() != due_ || due_ == position_) return;
    if (due_ <= cache.asked_pins() && cache.keeps_pins_whole()) return;
    copy_->copy_from(sequence);
    position_ = due_;
  }

  // Its position, or 0 unless that is up to `max` and it has `first_pins`.
  uint64_t position_for(uint64_t max, size_t first_pins) const {
    const bool serves = position_ > 0 && position_ <= max &&
                        copy_->cache().asked_pins() == first_pins && copy_->cache().is_finite();
    return serves ? position_ : 0;
  }
  const Sequence& sequence() const { return *copy_; }
  // `other` is of the same engine.
  void copy_from(const CacheCheckpoint& other) {
    if (other.position_ > 0) copy_->copy_from(*other.copy_);
    position_ = other.position_;
    due_ = other.due_;
  }

  // The tokens from this position on are no longer those of the conversation.
  void forget_after(uint64_t position) {
    if (position_ > position) position_ = 0;
    if (due_ > position) due_ = kNever;
  }

 private:
  static constexpr uint64_t kNever = UINT64_MAX;

  Sequence* copy_;
  uint64_t position_ = 0;
  uint64_t due_ = kNever;
};

}  // namespace shears
