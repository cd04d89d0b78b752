// A prompt whose markup is already written, as the calls of the C API that feed it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/include/shears.h"

namespace shears {

struct Script {
  enum class Op : uint8_t {
    text,          // Its argument is the flags of shears_feed_text.
    tokens,        // All of `tokens`. Without any, it ends the text before it.
    turn,          // Its argument is the role of a bare turn.
    steer,         // The request's questions steer from here,
    end_document,  // and up to here.
    recall,
  };
  struct Step {
    Op op;
    uint8_t argument;
    uint32_t end;  // Of the text so far.
  };

  void add(Op op, unsigned argument = 0) {
    steps.push_back({op, static_cast<uint8_t>(argument), static_cast<uint32_t>(text.size())});
  }
  void add_text(std::string_view more, unsigned flags) {
    if (more.empty()) return;
    if (ends_with_text(flags)) steps.pop_back();
    text += more;
    add(Op::text, flags);
  }
  // Those of another's steps from `first` up to `end`.
  void add_steps(const Script& other, size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) {
      text += other.text_of(i, i + 1);
      add(other.steps[i].op, other.steps[i].argument);
    }
  }
  void keep_first(size_t count) {
    text.resize(start_of(count));
    steps.resize(count);
  }

  size_t start_of(size_t step) const { return step == 0 ? 0 : steps[step - 1].end; }
  std::string_view text_of(size_t first, size_t end) const {
    return std::string_view(text).substr(start_of(first), start_of(end) - start_of(first));
  }
  bool ends_with_text(unsigned flags) const {
    return !steps.empty() && steps.back().op == Op::text && steps.back().argument == flags;
  }
  // The step after the last of the turn that the step `first` opens.
  size_t end_of_turn(size_t first) const {
    while (++first < steps.size() && steps[first].op != Op::turn) continue;
    return first;
  }
  // The step that opens the first turn of a role, or the end.
  size_t first_turn_of(int role) const {
    size_t step = 0;
    while (step < steps.size() && (steps[step].op != Op::turn || steps[step].argument != role))
      ++step;
    return step;
  }
  // The step that opens the last turn, or 0.
  size_t last_turn() const {
    size_t step = steps.size();
    while (step > 0 && steps[--step].op != Op::turn) continue;
    return step;
  }
  size_t bytes() const {
    return sizeof(Script) + text.capacity() + steps.capacity() * sizeof(Step) +
           tokens.capacity() * sizeof(shears_token);
  }

  std::string text;
  std::vector<Step> steps;
  std::vector<shears_token> tokens;
};

}  // namespace shears
