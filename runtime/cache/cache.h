// What one conversation has read: the heads of every layer, its position and its pins.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/status.h"
#include "runtime/cache/budget.h"
#include "runtime/cache/head.h"

namespace shears {

class StateReader;
class StateWriter;

class Cache {
 public:
  // Call clear() before any other use.
  Cache(Arena& arena, const Shape& shape, const Budget& budget);

  // The number of tokens read, which is the position of the next.
  uint64_t position() const { return position_; }
  // The first slots, which are never evicted: the first tokens, which may still be to come, and
  // then the late pins.
  size_t pinned() const { return std::max(asked_pins_, policy_->pinned) + late_pins_; }
  // A layer with a sliding window has none.
  size_t pinned_in(size_t layer) const { return is_windowed(layer) ? 0 : pinned(); }
  // Those of them whose keys are turned to the position that is their slot's number.
  size_t placed_pins_in(size_t layer) const {
    return is_windowed(layer) ? 0 : pinned() - unplaced_pins_;
  }
  // The first tokens that pin() was asked for, and that a reset keeps.
  size_t asked_pins() const { return asked_pins_; }
  size_t late_pins() const { return late_pins_; }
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
  Status check_room_to_pin(size_t tokens) const;
  // Pins the tokens that were read last, which lie in one step, by moving them into the slots
  // behind the other pins. All of those have been read, and there is room.
  void pin_newest(size_t tokens);
  // Says that the keys of all late pins have been turned to their places.
  void mark_pins_placed() { unplaced_pins_ = 0; }
  // Forgets all tokens and pins.
  void clear();
  // Forgets all but the tokens that pin() was asked for. Eviction allows no other way back. If
  // any layer has a window it forgets those too, and keeps their pins for them to be read again.
  void reset_to_pinned();
  // `other` was laid out from the same budget.
  void copy_from(const Cache& other);

  // In cache_state.cpp.
  struct Loaded {
    uint64_t position;
    size_t late_pins;
  };
  void save(StateWriter& out) const;
  Loaded load(StateReader& in, bool takes_votes);

 private:
  bool is_windowed(size_t layer) const { return heads_[layer * kv_heads_].window() > 0; }
  uint64_t last_position() const;
  void check_layout(StateReader& in) const;

  std::span<Head> heads_;  // [layer][KV head]
  size_t kv_heads_;
  const Policy* policy_;
  size_t lossless_;
  size_t pinnable_;
  size_t reach_;
  uint64_t max_positions_;
  bool has_windows_;
  bool holds_all_windows_;

  uint64_t position_ = 0;
  size_t asked_pins_ = 0;
  size_t late_pins_ = 0;
  size_t unplaced_pins_ = 0;  // The last of those, while they are being read.
};

}  // namespace shears
