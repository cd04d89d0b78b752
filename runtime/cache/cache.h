// What one conversation has read: the heads and the state of its layers, its position and its pins.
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
#include "runtime/cache/bank.h"
#include "runtime/cache/budget.h"
#include "runtime/cache/pool.h"
#include "runtime/cache/recurrent_state.h"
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
// of `bank`, and they meet the query at one position.
struct Segment {
  enum class Kind : uint8_t {
    text,  // All slots of the range, but for those that a later segment has.
    far,   // The far slots of the range.
    pins,  // All slots of the range.
  };
  static constexpr size_t kKinds = 3;

  const Bank* bank;
  Kind kind;
  QueryPosition query;
  size_t first;
  size_t end;

  bool overlaps(SlotBlock block) const {
    return first < block.first + block.tiles * kTileSlots && block.first < end;
  }
  BlockMask members_in(SlotBlock block) const;
};

// All that the queries of one KV head attend to in a step. Each bank among them has one segment of
// text, which comes first and ends where its used slots do.
class Segments {
 public:
  // Threads share the slots by blocks, which lie in one bank and may span its segments.
  struct Block {
    const Bank& bank;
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
  // A coarse bank has no pins, and a question's own slots are one segment more.
  std::array<Segment, 2 * Segment::kKinds> list_;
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
  std::optional<uint64_t> votes_end{};
  // If it had a pool, these are that pool's.
  uint64_t pool_bytes = 0;
  uint64_t round_end = 0;
  uint64_t contest_start = 0;
  // Where its tables of heads lie in the file. Version 1 has only the last.
  std::optional<uint64_t> pool_offset{};
  std::optional<uint64_t> sizes_offset{};
  uint64_t layout_offset = 0;
};

// What a state lost in being fitted to a cache, in slots of all heads together.
struct LoadLoss {
  uint64_t evicted = 0;
  uint64_t coarsened = 0;
  uint64_t missing = 0;    // Those that this cache has room for, but the state's had not.
  uint64_t forgotten = 0;  // The tokens of its history that this one has no room for.
};

// Pins lie in the first precise slots of every head without a window: the conversation's first
// tokens, and behind them the late pins, which were read later and moved there.
class Cache {
 public:
  // Call clear() before any other use. With `whole`, all of it is charged to that category.
  Cache(Arena& arena, const Shape& shape, const Budget& budget,
        std::optional<Category> whole = std::nullopt);

  const Policy& policy() const { return *policy_; }
  // The number of tokens read, which is the position of the next.
  uint64_t position() const { return position_; }
  // The slots that are never evicted. Some of their first tokens may still be to come.
  size_t pinned() const { return std::max(asked_pins_, policy_->sinks) + late_pins_; }
  size_t pinned_in(const Head& head) const { return head.window() ? 0 : pinned(); }
  // The first tokens that pin() was asked for, and that a reset keeps.
  size_t asked_pins() const { return asked_pins_; }
  size_t late_pins() const { return late_pins_; }
  // Those that expect_pins() announced, and that are not yet read.
  size_t coming_pins() const { return coming_pins_; }
  size_t pinnable() const { return pinnable_; }
  bool pins_are_near() const { return pins_are_near_; }
  size_t reach() const { return reach_; }
  size_t lossless_tokens() const { return lossless_; }
  size_t first_counted() const { return first_counted_; }
  // False only if evicted() will still be zero once that many tokens are read.
  bool may_evict_by(uint64_t tokens) const;
  // How many of the tokens read a head no longer holds, on average. Heads that hold their whole
  // window count only if there are no others.
  uint64_t evicted() const;
  // How many of the others a head holds in coarse slots, over the same heads.
  uint64_t coarse() const;
  // How many more tokens it can take.
  uint64_t room() const;
  // The error says what ends the room.
  Status check_room(size_t tokens) const;
  // False once NaN or infinity has been written to it.
  bool is_finite() const;

  Pool& pool() { return pool_; }
  const Pool& pool() const { return pool_; }
  // The most tokens that the next pass may read, which ends with its round.
  uint64_t tokens_in_round() const { return pool_.end_of_round_at(position_) - position_; }

  const RecurrentState& recurrent() const { return recurrent_; }
  // Whether its first pins can be gone back to, whatever is read after them.
  bool keeps_pins_whole() const { return !has_windows_ && !is_recurrent(); }
  bool is_recurrent() const { return !recurrent_.all().empty(); }
  std::span<Head> heads() const { return heads_; }
  std::span<Head> heads_of(const LayerShape& layer) const {
    return heads_.subspan(layer.first_kv_head, layer.kv_heads);
  }
  // The segments of a head that has read `tokens`, for a step of queries from `position`. It reads
  // nothing that a forward pass writes. `votes` says whether any key can be far.
  Segments segments(const Head& head, uint64_t tokens, uint64_t position, bool votes) const;
  StepStart step_start(const Head& head, uint64_t position) const {
    return {*policy_, position, pinned_in(head), reach_,
            head.precise.has_guesses() && position >= lossless_};
  }
  void advance(size_t tokens) { position_ += tokens; }

  // Pins the first `tokens` of the conversation. A failure changes nothing. Pins that may hold
  // facts are kept `near` the query. That costs a little quality, since the attention sinks move
  // too.
  Status pin(size_t tokens, bool near = true);
  void keep_first_pins_far() { pins_are_near_ = false; }
  Status check_room_to_pin(size_t tokens) const;
  // Has a pool make room in every head for late pins, before they are read.
  void expect_pins(size_t tokens);
  // Pins the tokens that were read last, which lie in one step, by moving them into the slots
  // behind the other pins. All of those have been read, and there is room.
  void pin_newest(size_t tokens);
  // Ends a text that pin_newest() took, and gives its number of tokens. The caller rotates their
  // keys to the positions that are their slots' numbers.
  size_t end_late_pin() { return std::exchange(unplaced_pins_, 0); }

  // A question's votes outlast its last asking by as far as the model attends, or by kVoteLife.
  static constexpr size_t kVoteLife = 8192;
  void renew_votes(size_t until_next_asking);
  bool votes_end_at(uint64_t position) const { return position == votes_end_; }

  // Forgets all tokens and pins.
  void clear();
  // How many first tokens truncate() can keep as a new reading would leave them, if the first
  // `pins` of them are to be pinned.
  uint64_t untouched_tokens(size_t pins) const;
  // Forgets all but that many first tokens, which are untouched, and all late pins.
  void truncate(uint64_t tokens);
  void unpin();
  // Forgets all but the tokens that pin() was asked for. If any layer has a window or is recurrent,
  // or any slot is not finite, it forgets those too, and keeps their pins for them to be read
  // again.
  void reset_to_pinned();
  // `other` was laid out from the same budget.
  void copy_from(const Cache& other);

  // In cache_state.cpp. `question_tokens` are those of the questions that are being asked.
  void save(StateWriter& out, size_t question_tokens) const;
  // Fits the state to this cache. Without `takes_votes` its votes and its far keys are lost.
  SavedCache load(StateReader& in, const Kernels& kernels, const Shape& shape, bool takes_votes,
                  LoadLoss& loss);
  // A state that could pin fewer tokens does not say what the later ones were, so a reset could not
  // read them again. From now on pin() takes no more than these.
  void limit_first_pins(size_t tokens) { max_first_pins_ = tokens; }
  size_t max_first_pins() const { return max_first_pins_; }

 private:
  uint64_t last_position() const;
  bool is_in_order() const;
  void check_fit(StateReader& in, const SavedCache& saved) const;
  void fit_pool(StateReader& in, const SavedCache& saved);

  Pool pool_;
  std::span<Head> heads_;  // Layer after layer.
  RecurrentState recurrent_;
  const Policy* policy_;
  size_t lossless_;
  size_t first_counted_;
  size_t pinnable_;
  size_t reach_;
  size_t pin_reach_;
  uint64_t max_positions_;
  bool has_windows_;
  bool holds_all_windows_;

  uint64_t position_ = 0;
  size_t asked_pins_ = 0;
  size_t late_pins_ = 0;
  size_t unplaced_pins_ = 0;  // The last of those, while their text is being read.
  size_t coming_pins_ = 0;
  bool pins_are_near_ = false;  // Late pins always are.
  uint64_t votes_end_ = UINT64_MAX;
  size_t max_first_pins_ = SIZE_MAX;
};

}  // namespace shears
