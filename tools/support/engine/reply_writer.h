// Streams replies to standard output, as text or as JSON, without allocating.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "kernels/kernels.h"
#include "runtime/base/limits.h"
#include "tools/support/engine/output.h"

namespace shears {

struct RunSummary {
  const char* stop_reason = "";
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;  // Those that a saved state had read.
  uint64_t generated_tokens = 0;
  uint64_t evicted = 0;
  double prompt_speed = 0;  // Tokens a second.
  double decode_speed = 0;
  uint64_t total_bytes = 0;
  uint64_t kv_bytes = 0;
  const Kernels* kernels = nullptr;
};

class ReplyWriter {
 public:
  explicit ReplyWriter(bool json);

  // Replies are divided by empty lines. There are at most limits::kQuestions.
  void begin_reply();
  void end_reply(const char* stop_reason, uint64_t tokens);
  // `text` is whole UTF-8 characters.
  void write(std::string_view text);
  // Whether the reader has left, as head does.
  bool closed() const { return out_.closed(); }

  // Ends a line of text that shares a terminal or a file with standard error.
  void make_way_for_errors();

  // Completes the JSON object, if any, and prints one line on standard error.
  void finish(const RunSummary& summary);

 private:
  struct Answer {
    uint64_t start;  // In characters of the whole text.
    uint64_t end;
    const char* stop_reason;
    uint64_t tokens;
  };

  void put_answers();

  Output out_;
  bool json_;
  bool mid_line_ = false;
  uint64_t characters_ = 0;
  std::array<Answer, limits::kQuestions> answers_{};
  size_t answer_count_ = 0;
};

}  // namespace shears
