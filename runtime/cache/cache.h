// What one conversation has read: the heads of every layer, its position and its pins.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/status.h"
#include "runtime/cache/budget.h"
#include "runtime/cache/head.h"

namespace shears {

class Cache {
 public:
  // Call clear() before any other use.
  Cache(Arena& arena, const Shape& shape, const Budget& budget);

  // The number of tokens read, which is the position of the next.
  uint64_t position() const { return position_; }
  // The first tokens, which are never evicted. They may still be to come.
  size_t pinned() const { return pinned_; }
  // A layer with a sliding window has none.
  size_t pinned_in(size_t layer) const {
    return heads_[layer * kv_heads_].window() > 0 ? 0 : pinned_;
  }
  // Those that pin() was asked for, and that a reset keeps.
  size_t asked_pins() const { return asked_pins_; }
  // How many of the tokens read a head no longer holds, on average. Heads that hold their whole
  // window count only if there are no others.
  uint64_t evicted() const;
  // How many more tokens it can take.
  uint64_t room() const;
  // The error says what ends the room.
  Status check_room(size_t tokens) const;

  std::span<Head> layer(size_t index) const { return heads_.subspan(index * kv_heads_, kv_heads_); }
  void advance(size_t tokens) { position_ += tokens; }

  // Pins the first `tokens` of the conversation. A failure changes nothing.
  Status pin(size_t tokens);
  // Forgets all tokens and pins.
  void clear();
  // Forgets all but the tokens that pin() was asked for. Eviction allows no other way back. If
  // any layer has a window it forgets those too, and keeps their pins for them to be read again.
  void reset_to_pinned();
  // `other` was laid out from the same budget.
  void copy_from(const Cache& other);

 private:
  std::span<Head> heads_;  // [layer][KV head]
  size_t kv_heads_;
  const Policy* policy_;
  size_t lossless_;
  size_t pinnable_;
  uint64_t most_positions_;
  bool has_windows_;
  bool holds_all_windows_;

  uint64_t position_ = 0;
  size_t asked_pins_ = 0;
  size_t pinned_ = 0;  // Those, or the policy's own if they are more.
};

}  // namespace shears
