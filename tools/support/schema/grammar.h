// The texts that a schema allows, as a graph that may go several ways at once.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"

namespace shears::schema {

struct TooComplex : Failure {
  using Failure::Failure;
};

// What bounds the time and the memory that one schema can take.
// A short schema can ask for exponential work. So each part of the compiler spends a unit for every
// byte that it keeps and every few nanoseconds that it takes.
class Effort {
 public:
  explicit Effort(const std::string& source) : source_(source) {}

  void spend(size_t units) {
    if (units > left_) give_up("it would take too long to compile");
    left_ -= units;
  }

  [[noreturn]] void give_up(const std::string& reason) const {
    throw TooComplex(
        source_ + ": the schema is too complex: " + reason +
        "; use fewer tools, branches, optional properties or enum values, or simpler patterns");
  }

 private:
  const std::string& source_;
  size_t left_ = limits::kSchemaEffort;
};

using Key = std::vector<uint64_t>;

// Remembers a number for each key, so that nothing is built twice.
class Memo {
 public:
  static constexpr uint32_t kNew = UINT32_MAX;

  explicit Memo(Effort& effort) : effort_(effort) {}

  // It is kNew until it is set, and stays in place while others are added.
  uint32_t& operator[](const Key& key) {
    constexpr size_t kEntryBytes = 96;
    const auto [entry, added] = entries_.try_emplace(key, kNew);
    effort_.spend(added ? kEntryBytes + key.size() * sizeof(uint64_t) : 16 + key.size());
    return entry->second;
  }

  template <class Build>
  uint32_t get(const Key& key, Build build) {
    uint32_t& number = (*this)[key];
    if (number == kNew) number = build();
    return number;
  }

 private:
  Effort& effort_;
  std::map<Key, uint32_t> entries_;
};

// A place in the graph, which stands for all the texts that lead from it to kEnd.
using Node = uint32_t;

inline constexpr Node kNever = 0;  // No text.
inline constexpr Node kEnd = 1;    // The empty text.
inline constexpr size_t kUnbounded = SIZE_MAX;

// How many characters or items. Each is at most limits::kAutomatonCount, or `max` is kUnbounded.
struct Length {
  bool holds(size_t size) const { return min <= size && size <= max; }

  size_t min = 0;
  size_t max = kUnbounded;
};

// It is built backwards: each function takes what comes next. Whatever leads only to kNever is
// kNever itself, so there are no dead ends.
class Grammar {
 public:
  enum class Kind : uint8_t { never, end, bytes, either, call, count };

  struct Step {
    Kind kind = Kind::never;
    uint8_t low = 0;  // The range of `bytes`.
    uint8_t high = 0;
    uint16_t bound = 0;  // Of `count`.
    Node next = kNever;
    Node other = kNever;  // The other way of `either`, the callee, or the way below the bound.
  };

  // What a key for shared() starts with.
  enum Part : uint8_t {
    space,
    literal,
    string,
    utf8,
    number,
    digit,
    digits,
    array,
    object,
    dictionary,
    choice,
    untyped
  };

  explicit Grammar(Effort& effort);

  const Step& operator[](Node node) const { return steps_[node]; }
  Effort& effort() const { return effort_; }

  Node bytes(uint8_t low, uint8_t high, Node next);
  Node text(std::string_view text, Node next);
  // Alternatives between bars, each a row of bytes and classes: "0[1-9]|1[0-2]". Nothing is
  // escaped.
  Node pattern(std::string_view pattern, Node next);
  Node either(Node one, Node other);
  // A text of `callee`, which has a count of its own.
  Node call(Node callee, Node next);
  // Counts the unit that has just ended. The count must still be below `bound` before that.
  Node count(size_t bound, Node below, Node reached);
  // Counts the unit that has just ended, which is known to be the `total`th.
  Node counted(size_t total, Node next);
  // Units, of which `done` have been counted, until there are `length` in all. `unit` builds one.
  Node repeat(size_t done, Length length, const std::function<Node(Node)>& unit, Node next);

  // For a loop: a node to use now, and to define later as one that is not kNever.
  Node declare() { return add({}); }
  void define(Node declared, Node node) { steps_[declared] = steps_[node]; }

  // The part that `key` describes, which `build` makes the first time.
  template <class Build>
  Node shared(const Key& key, Build build) {
    return shared_.get(key, build);
  }

 private:
  Node add(const Step& step);
  Node row(std::string_view pattern, Node next);

  Effort& effort_;
  std::vector<Step> steps_;
  Memo shared_;
};

// Adds `text` to a key, so that it cannot be confused with what follows.
void append(Key& key, std::string_view text);

}  // namespace shears::schema
