// One of the server's conversations: the job that it serves, and what it still holds from the last.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tools/server/feed.h"
#include "tools/server/job.h"
#include "tools/server/metrics.h"
#include "tools/support/engine/reply.h"

namespace shears {

// A failure ends the job, and nothing else.
class Seat {
 public:
  // What all seats share.
  struct Terms {
    shears_engine* engine;
    size_t keep;  // --keep
    size_t pinnable;
    unsigned text_flags;  // For shears_feed_text.
    bool has_raw_turns;
    Metrics& metrics;
  };

  Seat(shears_conversation* conversation, const Terms& terms);
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;

  bool is_free() const { return !job_; }
  bool is_reading() const { return feed_.has_value(); }
  bool is_replying() const { return reply_.has_value(); }
  bool wants_token() const { return reply_ && reply_->wants_token(); }
  shears_conversation* conversation() const { return conversation_; }

  bool is_extended_by(const Transcript& transcript) const {
    return held_ && transcript.extends(*held_);
  }
  bool has_pinned(const Digest& pins) const { return pinned_ == pins; }
  // The free seat with the least is the one to give up.
  uint64_t worth() const { return held_ ? turn_ : 0; }

  // Each starts a job, at that `turn` of the server: where the last ended, or else anew. Then the
  // pins come from `donor`, which has the same system prompt, unless that is null.
  void go_on_with(Job job, uint64_t turn);
  void start(Job job, uint64_t turn, const Seat* donor);

  void read_a_chunk();
  void generate_a_token();
  void drop_if_abandoned();
  void fail(const HttpError& error);

 private:
  template <class Work>
  void or_fail(Work work);
  void take(Job job, uint64_t turn);
  void check_system_prompt() const;
  void prepare(size_t held_turns);
  const char* finish_reason() const;
  bool can_be_extended() const;
  std::shared_ptr<Outbox> vacate();

  shears_conversation* conversation_;
  const Terms& terms_;
  std::optional<HeldChat> held_;
  std::optional<Digest> pinned_;  // Of the pins that a reset returns to.
  uint64_t turn_ = 0;

  std::optional<Job> job_;
  std::optional<Digest> to_pin_;
  std::optional<Feed> feed_;
  std::optional<Reply> reply_;
  std::string text_;
  Usage usage_;
  shears_statistics at_start_{};
};

}  // namespace shears
