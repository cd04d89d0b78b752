// Gives a transcript to a conversation, a chunk at a time, so that others can go on in between.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tools/server/transcript.h"
#include "tools/support/engine/api_call.h"

namespace shears {

class Feed {
 public:
  // The conversation has the first `held_turns`. The transcript must outlive it. `flags` are those
  // of shears_feed_text.
  Feed(shears_conversation* conversation, const Transcript& transcript, size_t held_turns,
       unsigned flags, bool has_raw_turns);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;

  // Returns whether all is read, and the reply's first token predicted.
  bool read_a_chunk();
  // Whether it has begun a turn that is not the system's, which pins the system prompt.
  bool is_past_system() const { return is_past_system_; }

 private:
  void read_until_cancelled();
  void begin_turn(int role);
  void start_steering();
  void add(std::string_view& text, unsigned flags);

  shears_conversation* conversation_;
  unsigned flags_;
  std::string led_question_;

  // What is left to do, in this order.
  bool must_steer_;
  std::string_view text_;  // Of the open turn.
  std::span<const Transcript::Turn> turns_;
  bool is_steering_ = false;
  std::string_view instruction_;
  std::string_view question_;
  bool must_begin_reply_;

  bool is_past_system_ = false;
};

}  // namespace shears
