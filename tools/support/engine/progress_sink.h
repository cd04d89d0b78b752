// A sink that shows on a terminal how far a prompt is read, without allocating.
#pragma once

#include <algorithm>
#include <cinttypes>

#include "tools/support/engine/scheduler.h"
#include "tools/support/program/console.h"

namespace shears {

class ProgressSink : public Sink {
 public:
  // The bar follows `document`, which may be null.
  ProgressSink(const shears_conversation* conversation, const Document* document)
      : conversation_(conversation), start_(statistics_of(conversation)), document_(document) {}
  virtual ~ProgressSink() = default;

  void on_chunk_read() override {
    const shears_statistics now = statistics_of(conversation_);
    const uint64_t taken = document_ == nullptr ? 0 : document_->bytes_read();
    progress_.show(taken - std::min(taken, now.waiting_bytes),
                   document_ == nullptr ? 0 : document_->total_bytes(),
                   "%" PRIu64 " tokens read, %" PRIu64 " evicted, %.0f a second", prompt_tokens(),
                   now.evicted, prompt_speed());
  }
  void on_prompt_read() override { erase_progress(); }
  bool on_text(std::string_view /*text*/) override { return true; }
  void erase_progress() { progress_.erase(); }

  // Since it was made. They leave out the questions in passing, and any wait for input.
  uint64_t prompt_tokens() const {
    return statistics_of(conversation_).prompt_tokens - start_.prompt_tokens;
  }
  double prompt_speed() const {
    return speed(prompt_tokens(),
                 statistics_of(conversation_).prompt_seconds - start_.prompt_seconds);
  }
  double decode_speed() const {
    const shears_statistics now = statistics_of(conversation_);
    return speed(now.decoded_tokens - start_.decoded_tokens,
                 now.decode_seconds - start_.decode_seconds);
  }

 private:
  const shears_conversation* conversation_;
  shears_statistics start_;
  const Document* document_;
  Progress progress_;
};

}  // namespace shears
