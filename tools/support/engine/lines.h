// run --lines: one prompt applied to every line of the input, several lines at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/support/engine/loaded_engine.h"
#include "tools/support/engine/output.h"
#include "tools/support/engine/reply.h"
#include "tools/support/engine/sampling.h"
#include "tools/support/engine/script.h"
#include "tools/support/files/line_input.h"

namespace shears {

// The engine's first conversation has read all that stands before a line. Each of the others is a
// copy of it that works on one line.
class Lines {
 public:
  static constexpr size_t kDefaultParallel = 8;

  static EngineFlags::Needs needs(size_t parallel) {
    return {.copies = parallel,
            .buffer_bytes = limits::kLineBytes + 2 * limits::kLineReplyBytes * parallel,
            .is_short = true};
  }

  struct Totals {
    uint64_t lines = 0;
    uint64_t refused = 0;
    uint64_t cut_off = 0;
    uint64_t overflowed = 0;
    uint64_t generated_tokens = 0;
  };

  Lines(const LoadedEngine& engine, const Script& script, const Sampling& sampling, bool is_json);

  // Prints a line of JSON for each line of the input, in order.
  Totals apply(LineInput& input);

 private:
  struct Work {
    bool is_done() const { return !reply || reply->reason() != nullptr; }

    shears_conversation* conversation;
    std::optional<Reply> reply{};  // None for a line that is blank or refused.
    std::string text{};
    std::string problem{};
  };

  Work& work_of(uint64_t line) { return ring_[static_cast<size_t>(line % ring_.size())]; }
  void start(Work& work, const Line& line);
  void step_all();
  void print(Work& work);
  void print_about_reply(Work& work);

  const LoadedEngine& engine_;
  const Script& script_;
  Sampling sampling_;  // Its seed is that of the next line.
  bool is_json_;
  std::vector<Work> ring_;
  std::vector<shears_conversation*> together_;
  uint64_t started_ = 0;
  Totals printed_;
  Output out_;
};

}  // namespace shears
