// Runs requests on an engine's conversations: prompts a chunk at a time, and all replies together.
// Nothing here allocates once it is made, unless a request fails.
#pragma once

#include <vector>

#include "tools/support/engine/request.h"

namespace shears {

// Why a reply ended, as `run --json` names it. A reason is the address of one of these.
namespace reason {
inline constexpr char kEos[] = "eos";
inline constexpr char kStop[] = "stop";
inline constexpr char kLength[] = "length";
inline constexpr char kCacheFull[] = "cache_full";
inline constexpr char kEndOfPositions[] = "end_of_positions";
inline constexpr char kInterrupted[] = "interrupted";
inline constexpr char kOutputClosed[] = "output_closed";
inline constexpr char kNoMatch[] = "no_match";  // A skim found nothing to reply from.
}  // namespace reason

// Where a request's results go. A request ends with on_end() or on_failure(), and its slot is free
// by then.
class Sink {
 public:
  virtual void on_chunk_read() {}
  virtual void on_prompt_read() {}
  // Of a token, and then of the likeliest in its place. That of a reply comes before its text.
  virtual void on_logprobs(std::span<const Logprob> /*logprobs*/) {}
  // `text` is whole UTF-8 characters, perhaps none. Returns whether anyone still reads the reply.
  virtual bool on_text(std::string_view text) = 0;
  virtual void on_end() {}
  // It is called while the exception is being handled. By default that ends the scheduler's call.
  virtual void on_failure() { throw; }

 protected:
  ~Sink() = default;
};

struct Collector final : Sink {
  bool on_text(std::string_view piece) override {
    text += piece;
    return true;
  }

  std::string text;
};

// One conversation, and the request that it works on.
class Slot {
 public:
  explicit Slot(shears_conversation* conversation) : conversation_(conversation) {}

  // The slot is free, and its conversation already holds the first `held` messages or steps.
  // The request and the sink must last until it is free again.
  void start(const Request& request, Sink& sink, size_t held = 0);
  // Frees it at once, and tells the sink nothing. What was read stays in the conversation.
  void abandon();

  // It then reads only while no other slot has work.
  void set_background(bool is_background) { is_background_ = is_background; }

  shears_conversation* conversation() const { return conversation_; }
  bool is_free() const { return stage_ == Stage::free; }
  bool is_replying() const { return stage_ == Stage::scoring || stage_ == Stage::replying; }
  bool is_reading() const { return !is_free() && !is_replying(); }
  // Of its last reply. The reason is null until that has ended.
  uint64_t generated_tokens() const { return generated_tokens_; }
  uint64_t recalled_tokens() const { return recalled_tokens_; }
  const char* stop_reason() const { return stop_reason_; }

 private:
  friend class Scheduler;

  // A request goes through these in order. A script takes the place of all before `predict`.
  enum class Stage : uint8_t {
    script,
    begin_message,
    feed_message,
    end_document,
    instruction,
    question,
    begin_reply,
    predict,
    scoring,
    replying,
    free
  };

  template <class Work>
  void or_fail(Work work);
  void read_chunk();
  // These return false if they were paused, and must then be called again.
  bool advance();
  bool run_script();
  bool run_step(Script::Step step);
  bool feed_tokens();
  bool steer();
  bool begin_message();
  bool feed_message();
  bool end_document();
  bool feed(unsigned flags);
  bool predict();

  void set_up_reply();
  bool wants_token() const;
  void score_token(const shears_error& of_the_pass);
  void generate(const shears_error& of_the_pass);
  void end_reply(const char* why);
  void finish();

  shears_conversation* conversation_;
  const Request* request_ = nullptr;
  Sink* sink_ = nullptr;
  Stage stage_ = Stage::free;
  bool is_background_ = false;
  size_t message_ = 0;      // Or the step of a script.
  size_t tokens_fed_ = 0;   // Of a script's, and then of those to score.
  std::string_view text_;   // What is left to feed of this stage's text.
  bool has_begun_ = false;  // That message or step.
  size_t questions_added_ = 0;
  bool must_read_ahead_ = false;
  uint64_t recalled_before_ = 0;
  uint64_t recalled_tokens_ = 0;
  uint64_t generated_tokens_ = 0;
  uint64_t generated_bytes_ = 0;
  const char* stop_reason_ = nullptr;
};

class Scheduler {
 public:
  // It has a slot for each of the engine's conversations.
  explicit Scheduler(shears_engine* engine);

  std::span<Slot> slots() { return slots_; }

  // Reads one chunk of a prompt. Prompts take turns. Returns whether that one goes on.
  bool read_chunk();
  // Gives every reply its next token, in one pass. Returns whether any goes on.
  bool decode();
  // Both, so that replies get half of the time while a long prompt is being read.
  void step();

  // Runs a request to its end, by default in the first slot. A signal ends its reply, or throws
  // Interrupted if that has not begun.
  const Slot& run(const Request& request, Sink& sink) { return run(request, sink, slots_[0]); }
  const Slot& run(const Request& request, Sink& sink, Slot& slot);

 private:
  shears_engine* engine_;
  std::vector<Slot> slots_;
  std::vector<shears_conversation*> batch_;
  size_t next_reader_ = 0;
};

}  // namespace shears
