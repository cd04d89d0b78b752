// What one conversation has read: the heads of every layer, its position and its pins.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "runtime/base/arena.h"
#include "runtime/base/assert.h"
#include "runtime/base/status.h"
#include "runtime/cache/budget.h"
#include "runtime/cache/head.h"
#include "runtime/cache/scissorhands.h"

namespace shears {

class StateReader;
class StateWriter;

// A model retrieves poorly from far back, and not at all from beyond its trained context. So for
// slots that are kept without end, the query stops at a fixed position.
enum class QueryPosition : uint8_t {
  own,
  end_of_reach,      // For far keys, and for attention sinks, which hold no facts.
  end_of_pin_reach,  // For the pins that were asked for.
};

// How many positions back the pins that were asked for seem to lie, at most.
size_t pin_reach_of(const Shape& shape, const Budget& budget);

// The age past which a voted key is made far, and the furthest that it then lies from its query.
constexpr size_t far_age_of(size_t reach) { return std::min<size_t>(2048, reach / 4); }

using BlockMask = std::array<TileMask, kBlockTiles>;

// Slots that attention scores alike: they have one type of keys and one of values, which are those
// of `head`, and they meet the query at one position.
struct Segment {
  enum class Kind : uint8_t {
    text,  // All slots of the range, but for those that a later segment has.
    far,   // The far slots of the range.
    pins,  // All slots of the range.
  };
  static constexpr size_t kKinds = 3;

  const Head* head;
  Kind kind;
  QueryPosition query;
  size_t first;
  size_t end;

  bool overlaps(SlotBlock block) const {
    return first < block.first + block.tiles * kTileSlots && block.first < end;
  }
  BlockMask members_in(SlotBlock block) const;
};

// All that the queries of one KV head attend to in a step. Each Head among them has one segment of
// text, which comes first and ends where its used slots do.
class Segments {
 public:
  // Threads share the slots by blocks, which lie in one Head and may span its segments.
  struct Block {
    const Head& head;
    SlotBlock slots;
  };

  void add(const Segment& segment) {
    SHEARS_ASSERT(size_ < list_.size());
    list_[size_++] = segment;
  }
  const Segment* begin() const { return list_.data(); }
  const Segment* end() const { return list_.data() + size_; }

  size_t blocks() const;
  Block block(size_t index) const;

 private:
  std::array<Segment, Segment::kKinds + 1> list_;  // A question's own slots are one more.
  size_t size_ = 0;
};

// What a state says of its cache, before the slots themselves.
struct SavedCache {
  // It checks all that it can without a cache to load into.
  static SavedCache read(StateReader& in, size_t heads);

  std::string_view policy() const { return {policy_name.data(), policy_size}; }

  std::array<char, limits::kNameBytes> policy_name{};
  size_t policy_size = 0;
  uint64_t position = 0;
  size_t asked_pins = 0;
  size_t late_pins = 0;
  bool pins_are_near = false;
  size_t question_tokens = 0;  // The room that its questions and their votes need, if it says.
  // Where its two tables of heads lie in the file. Version 1 lacks the first.
  std::optional<uint64_t> sizes_offset{};
  uint64_t layout_offset = 0;
};

// What a state lost in being fitted to a cache, in slots of all heads together.
struct LoadLoss {
  uint64_t evicted = 0;
  uint64_t coarsened = 0;
  uint64_t missing = 0;  // Those that this cache has room for, but the state's had not.
};

// Pins lie in the first slots of every head without a window: the conversation's first tokens, and
// behind them the late pins, which were read later and moved there.
class Cache {
 public:
  // Call clear() before any other use.
  Cache(Arena& arena, const Shape& shape, const Budget& budget);

  // The number of tokens read, which is the position of the next.
  uint64_t position() const { return position_; }
  // The slots that are never evicted. Some of their first tokens may still be to come.
  size_t pinned() const { return std::max(asked_pins_, policy_->sinks) + late_pins_; }
  size_t pinned_in(const Head& head) const { return head.window() ? 0 : pinned(); }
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
  // False once NaN or infinity has been written to it.
  bool is_finite() const;

  std::span<Head> heads() const { return heads_; }
  std::span<Head> heads_of(const LayerShape& layer) const {
    return heads_.subspan(layer.first_kv_head, layer.kv_heads);
  }
  // The segments of a head that has read `tokens`, for a step of queries from `position`. It reads
  // nothing that a forward pass writes. `votes` says whether any key can be far.
  Segments segments(const Head& head, uint64_t tokens, uint64_t position, bool votes) const;
  StepStart step_start(const Head& head, uint64_t position) const {
    return {*policy_, position, pinned_in(head), reach_};
  }
  void advance(size_t tokens) { position_ += tokens; }

  // Pins the first `tokens` of the conversation. A failure changes nothing. Pins that may hold
  // facts are kept `near` the query. That costs a little quality, since the attention sinks move
  // too.
  Status pin(size_t tokens, bool near = true);
  void keep_first_pins_far() { pins_are_near_ = false; }
  Status check_room_to_pin(size_t tokens) const;
  // Pins the tokens that were read last, which lie in one step, by moving them into the slots
  // behind the other pins. All of those have been read, and there is room.
  void pin_newest(size_t tokens);
  // Ends a text that pin_newest() took, and gives its number of tokens. The caller rotates their
  // keys to the positions that are their slots' numbers.
  size_t end_late_pin() { return std::exchange(unplaced_pins_, 0); }
  // Forgets all tokens and pins.
  void clear();
  // Forgets all but the tokens that pin() was asked for. Eviction allows no other way back. If any
  // layer has a window, or any slot is not finite, it forgets those too, and keeps their pins for
  // them to be read again.
  void reset_to_pinned();
  // `other` was laid out from the same budget.
  void copy_from(const Cache& other);

  // In cache_state.cpp. `question_tokens` are those of the questions that are being asked.
  void save(StateWriter& out, size_t question_tokens) const;
  // Fits the state to this cache. Without `takes_votes` its votes and its far keys are lost.
  SavedCache load(StateReader& in, const Kernels& kernels, bool takes_votes, LoadLoss& loss);
  // A state that could pin fewer tokens does not say what the later ones were, so a reset could not
  // read them again. From now on pin() takes no more than these.
  void limit_first_pins(size_t tokens) { max_first_pins_ = tokens; }
  size_t max_first_pins() const { return max_first_pins_; }

 private:
  uint64_t last_position() const;
  void check_fit(StateReader& in, const SavedCache& saved) const;

  std::span<Head> heads_;  // Layer after layer.
  const Policy* policy_;
  size_t lossless_;
  size_t pinnable_;
  size_t reach_;
  size_t pin_reach_;
  uint64_t max_positions_;
  bool has_windows_;
  bool holds_all_windows_;

  uint64_t position_ = 0;
  size_t asked_pins_ = 0;
  size_t late_pins_ = 0;
  size_t unplaced_pins_ = 0;    // The last of those, while their text is being read.
  bool pins_are_near_ = false;  // Late pins always are.
  size_t max_first_pins_ = SIZE_MAX;
};

}  // namespace shears
