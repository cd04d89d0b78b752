// The engine's thread in the server: gives each job the conversation that already holds most of it,
// and runs the scheduler.
#pragma once

#include <deque>
#include <optional>

#include "tools/server/job.h"
#include "tools/server/metrics.h"
#include "tools/support/chat/chat_writer.h"
#include "tools/support/engine/scheduler.h"
#include "tools/support/files/digest.h"
#include "tools/support/program/console.h"

namespace shears {

// Enough of a request to guess how much of it another shares. Only the library's comparison of the
// tokens decides what is reused.
class Outline {
 public:
  struct Shared {
    // NOLINTNEXTLINE(modernize-use-nullptr): version 14 objects to what the compiler generates
    auto operator<=>(const Shared&) const = default;

    size_t turns = 0;
    size_t bytes = 0;
  };

  explicit Outline(const Script& script);
  Shared shared_with(const Outline& other) const;
  size_t turns() const { return turns_.size(); }

 private:
  std::vector<size_t> turns_;  // A hash of each of the first, but for the reply's.
  std::string start_;
};

// What all slots of a server have in common.
struct SlotContext {
  const EngineHandle& engine;
  const ChatWriter& writer;
  shears_token bos;  // That starts every text, if any does.
  size_t keep;       // As --keep.
  Metrics& metrics;
};

// A slot, the job that it serves, and what it still holds from the last. A failure ends the job,
// and nothing else.
//
// A client sends a reply back in the form that the template gives it, which may lack the thought or
// have other spacing. So between two jobs the slot *revises* its conversation to that form.
class ServerSlot final : Sink {
 public:
  ServerSlot(Slot& slot, const SlotContext& context) : slot_(slot), context_(context) {}

  bool is_free() const { return !job_; }
  bool is_idle() const { return slot_.is_free(); }
  bool is_extended_by(const Job& job) const;
  // A chat that started from pins which the history has lost could never be reused.
  bool has_pinned(const Digest& pins) const {
    return pinned_ == pins && (!has_history() || has_whole_history());
  }
  // What a request could reuse of its conversation, if any can.
  std::optional<Outline::Shared> shared_with(const Outline& outline) const;
  // Whether a job only repeats or changes the last message that it was given.
  bool is_retried_by(const Job& job, const Outline& outline) const;
  // The free slot with the least is the one to give up.
  uint64_t worth() const { return held_ ? turn_ : 0; }

  // Starts a job, at that `turn` of the server. It goes on from the last if it extends that. If
  // not, it takes what it can from `donor`, unless that is null: all that the two share, or if the
  // donor cannot give that, the pins of their equal system prompt.
  void start(Job job, uint64_t turn, const ServerSlot* donor);
  void drop_if_abandoned();
  void fail(const HttpError& error);

 private:
  // What is remembered of a chat that ended with a reply.
  struct HeldChat {
    size_t steps;
    Digest digest;
  };

  bool has_history() const { return context_.engine.plan.history_bytes > 0; }
  bool has_whole_history() const {
    return has_history() && statistics_of(slot_.conversation()).history_start == 0;
  }
  void start_job(const ServerSlot* donor);
  size_t start_anew(const ServerSlot* donor);
  void score_prompt();
  Finish finish_of_reply() const;
  void revise(std::shared_ptr<ServerTask> task);
  void end_revision();
  std::shared_ptr<Outbox> vacate();

  void on_chunk_read() override;
  void on_prompt_read() override;
  void on_logprobs(std::span<const Logprob> logprobs) override;
  bool on_text(std::string_view text) override;
  void on_end() override;
  void on_failure() override;

  Slot& slot_;
  const SlotContext& context_;
  std::optional<HeldChat> held_;
  std::optional<Digest> pinned_;    // Of the pins that a reset returns to.
  std::optional<Outline> outline_;  // Unless the conversation cannot be reused.
  uint64_t turn_ = 0;
  std::shared_ptr<ServerTask> revised_;  // It has the script of a revision that is under way.

  std::optional<Job> job_;  // It waits for such a revision.
  Request request_;
  Script first_token_;                // Of a prompt that is scored,
  std::vector<shears_token> tokens_;  // and all of them.
  std::optional<Digest> to_pin_;
  std::optional<ReplyParser> parser_;
  Reply reply_;
  std::vector<Logprob> logprobs_;  // That are not yet posted.
  bool reuses_ = false;
  Usage usage_;
  Stopwatch watch_;
  shears_statistics at_start_{};
};

class ServerSlots {
 public:
  ServerSlots(const SlotContext& context, JobQueue& queue);
  // It fails the jobs that are left, and closes the queue.
  ~ServerSlots();

  void run_until_interrupted();

 private:
  void start_waiting_jobs();
  void start(Job job);

  SlotContext context_;
  Scheduler scheduler_;
  JobQueue& queue_;
  std::deque<ServerSlot> slots_;
  uint64_t turn_ = 0;
};

}  // namespace shears
