// A conversation's history: a ring of its newest tokens, each with a mark of what it is part of.
// It outlasts eviction, so it is what recall searches and what going back reads again.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/assert.h"
#include "runtime/model/shape.h"
#include "runtime/text/turns.h"

namespace shears {

// It is saved as it lies. docs/state.md describes it.
class HistoryEntry {
 public:
  struct Mark {
    Speaker speaker = Speaker::nobody;
    TextPart part = TextPart::message;
    bool starts_turn = false;
    bool is_late_pin = false;
  };

  HistoryEntry() = default;
  HistoryEntry(Token token, Mark mark)
      : bits_(static_cast<uint32_t>(token) | static_cast<uint32_t>(mark.speaker) << kSpeaker |
              static_cast<uint32_t>(mark.part) << kPart |
              uint32_t{mark.starts_turn} << kStartsTurn | uint32_t{mark.is_late_pin} << kLatePin) {}
  bool operator==(const HistoryEntry&) const = default;

  Token token() const { return static_cast<Token>(bits_ % (1U << kSpeaker)); }
  Speaker speaker() const { return static_cast<Speaker>(bits_ >> kSpeaker & 3); }
  TextPart part() const { return static_cast<TextPart>(bits_ >> kPart & 3); }
  bool starts_turn() const { return (bits_ >> kStartsTurn & 1) != 0; }
  bool is_late_pin() const { return (bits_ >> kLatePin & 1) != 0; }
  bool is_sound(size_t vocabulary) const {
    return bits_ >> kLatePin <= 1 && is_within(token(), vocabulary);
  }

 private:
  // The lowest bit of each field.
  static constexpr int kSpeaker = 20;
  static constexpr int kPart = 22;
  static constexpr int kStartsTurn = 24;
  static constexpr int kLatePin = 25;
  static_assert(limits::kVocabulary <= 1 << kSpeaker);

  uint32_t bits_ = 0;
};

// It holds the positions from start() to end(). Without any room it holds none, and costs nothing.
class History {
 public:
  struct Range {
    uint64_t start;
    uint64_t end;
  };

  History(Arena& arena, size_t tokens) : ring_(arena.take<HistoryEntry>(tokens)) {}

  size_t capacity() const { return ring_.size(); }
  uint64_t start() const { return start_; }
  uint64_t end() const { return end_; }
  Range range() const { return {start_, end_}; }
  bool holds(uint64_t position) const { return position >= start_ && position < end_; }
  HistoryEntry operator[](uint64_t position) const {
    SHEARS_ASSERT(holds(position));
    return ring_[to_size(position % ring_.size())];
  }
  // Calls `visit(entry, position)` for those that it holds from `first` up to `end`.
  template <class Visit>
  void for_each(uint64_t first, uint64_t end, Visit visit) const {
    first = std::max(first, start_);
    if (first >= std::min(end, end_)) return;
    auto index = to_size(first % ring_.size());
    for (uint64_t position = first; position < std::min(end, end_); ++position) {
      visit(ring_[index], position);
      if (++index == ring_.size()) index = 0;
    }
  }
  // The start of the last turn that begins before `end`. A late pin is no turn of a speaker's.
  std::optional<uint64_t> last_turn(Speaker speaker, uint64_t end) const;
  size_t count(TextPart part, uint64_t first, uint64_t end) const;

  void push(HistoryEntry entry);
  // Makes `end` the end. If that is not within it, it becomes empty.
  void cut_at(uint64_t end);
  // Right after a cut within that range, it takes back the late pins that were cut off.
  void keep_late_pins_of(Range before);
  // `other` has the same capacity.
  void copy_from(const History& other);

  void save(StateWriter& out) const;
  // Reads the entries that lead up to `end`, and gives the number that it has no room for.
  uint64_t load(StateReader& in, uint64_t end, size_t vocabulary);

 private:
  std::span<HistoryEntry> ring_;
  uint64_t start_ = 0;
  uint64_t end_ = 0;
};

}  // namespace shears
