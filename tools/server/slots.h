// The engine's thread in the server: gives each job the conversation that already holds most of it,
// and runs the scheduler.
#pragma once

#include <deque>
#include <optional>

#include "tools/server/job.h"
#include "tools/server/metrics.h"
#include "tools/support/engine/scheduler.h"
#include "tools/support/files/digest.h"

namespace shears {

// Enough of a request to guess how much of it another shares. Only the library's comparison of the
// tokens decides what is reused.
class Outline {
 public:
  struct Shared {
    // NOLINTNEXTLINE(modernize-use-nullptr): version 14 objects to what the compiler generates
    auto operator<=>(const Shared&) const = default;

    size_t messages = 0;
    size_t bytes = 0;
  };

  explicit Outline(const Request& request);
  Shared shared_with(const Outline& other) const;
  size_t messages() const { return messages_.size(); }

 private:
  std::vector<size_t> messages_;  // A hash of each of the first.
  std::string start_;
};

// A slot, the job that it serves, and what it still holds from the last. A failure ends the job,
// and nothing else.
class ServerSlot final : Sink {
 public:
  // `keep` is --keep.
  ServerSlot(Slot& slot, size_t keep, bool has_history, Metrics& metrics)
      : slot_(slot), keep_(keep), has_history_(has_history), metrics_(metrics) {}

  bool is_free() const { return !job_; }
  bool is_extended_by(const Request& request) const;
  // A chat that started from pins which the history has lost could never be reused.
  bool has_pinned(const Digest& pins) const {
    return pinned_ == pins &&
           (!has_history_ || statistics_of(slot_.conversation()).history_start == 0);
  }
  // What a request could reuse of its conversation, if any can.
  std::optional<Outline::Shared> shared_with(const Outline& outline) const;
  // Whether a request only repeats or changes the last message that it was given.
  bool is_revised_by(const Request& request, const Outline& outline) const;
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
    size_t messages;
    Digest digest;
  };

  size_t start_anew(const ServerSlot* donor);
  bool can_be_extended() const;
  std::shared_ptr<Outbox> vacate();

  void on_chunk_read() override;
  void on_prompt_read() override;
  bool on_text(std::string_view text) override;
  void on_end() override;
  void on_failure() override;

  Slot& slot_;
  size_t keep_;
  bool has_history_;
  Metrics& metrics_;
  std::optional<HeldChat> held_;
  std::optional<Digest> pinned_;    // Of the pins that a reset returns to.
  std::optional<Outline> outline_;  // Unless the conversation cannot be reused.
  uint64_t turn_ = 0;

  std::optional<Job> job_;
  std::optional<Digest> to_pin_;
  std::string text_;
  bool reuses_ = false;
  Usage usage_;
  shears_statistics at_start_{};
};

class ServerSlots {
 public:
  ServerSlots(const EngineHandle& engine, size_t keep, Metrics& metrics, JobQueue& queue);
  // It fails the jobs that are left, and closes the queue.
  ~ServerSlots();

  void run_until_interrupted();

 private:
  void start_waiting_jobs();
  void start(Job job);

  Scheduler scheduler_;
  JobQueue& queue_;
  std::deque<ServerSlot> slots_;
  uint64_t turn_ = 0;
};

}  // namespace shears
