// Streams the replies of `shears run` to standard output, as text or within one JSON object,
// without allocating.
#pragma once

#include <array>
#include <span>

#include "tools/cli/logprob_list.h"
#include "tools/cli/run.h"
#include "tools/support/program/output.h"

namespace shears {

class ReplyWriter final : public ProgressSink {
 public:
  // Where a passage came from.
  struct Source {
    const char* file = nullptr;
    uint64_t line = 0;
  };
  struct Answer {
    const char* stop_reason;
    uint64_t tokens = 0;
    uint64_t recalled_tokens = 0;
    std::array<Source, 3> sources{};
    uint64_t start = 0;  // In characters of the whole text.
    uint64_t end = 0;
  };
  static Answer answer_of(const Slot& slot) {
    return {slot.stop_reason(), slot.generated_tokens(), slot.recalled_tokens()};
  }

  ReplyWriter(const EngineHandle& engine, const Document* document, const RunFlags& given);

  // Replies are divided by empty lines.
  void on_prompt_read() override;
  void on_logprobs(std::span<const Logprob> logprobs) override { logprobs_.add(logprobs); }
  bool on_text(std::string_view text) override;
  void end_answer(const Answer& answer);

  // Whether the reader has left, as head does.
  bool closed() const { return out_.closed(); }
  // Ends a line of text that shares a terminal or a file with standard error.
  void make_way_for_errors();
  // Completes the JSON object, if any, and prints one line on standard error.
  void finish(const char* stop_reason, uint64_t cached_tokens = 0);

 private:
  void warn_if_mostly_evicted() const;
  void put_answers();

  const EngineHandle& engine_;
  Output out_;
  bool json_;
  LogprobList logprobs_;
  bool mid_line_ = false;
  uint64_t characters_ = 0;
  uint64_t answer_start_ = 0;
  std::array<Answer, SHEARS_MAX_QUESTIONS> answers_{};
  size_t answer_count_ = 0;
};

}  // namespace shears
