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

// A slot, the job that it serves, and what it still holds from the last. A failure ends the job,
// and nothing else.
class ServerSlot final : Sink {
 public:
  // `keep` is --keep.
  ServerSlot(Slot& slot, const EngineHandle& engine, size_t keep, Metrics& metrics)
      : slot_(slot), engine_(engine), keep_(keep), metrics_(metrics) {}

  bool is_free() const { return !job_; }
  bool is_extended_by(const Request& request) const;
  bool has_pinned(const Digest& pins) const { return pinned_ == pins; }
  // The free slot with the least is the one to give up.
  uint64_t worth() const { return held_ ? turn_ : 0; }

  // Starts a job, at that `turn` of the server. It goes on from the last if it extends that. If
  // not, its pins come from `donor`, which has the same system prompt, unless that is null.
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
  void check_system_prompt() const;
  bool can_be_extended() const;
  std::shared_ptr<Outbox> vacate();

  void on_chunk_read() override;
  void on_prompt_read() override;
  bool on_text(std::string_view text) override;
  void on_end() override;
  void on_failure() override;

  Slot& slot_;
  const EngineHandle& engine_;
  size_t keep_;
  Metrics& metrics_;
  std::optional<HeldChat> held_;
  std::optional<Digest> pinned_;  // Of the pins that a reset returns to.
  uint64_t turn_ = 0;

  std::optional<Job> job_;
  std::optional<Digest> to_pin_;
  std::string text_;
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
