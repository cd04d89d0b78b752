// The engine's thread: gives jobs their seats, and shares its time between prompts and replies.
#pragma once

#include <deque>
#include <vector>

#include "tools/server/job.h"
#include "tools/server/seat.h"
#include "tools/support/engine/loaded_engine.h"

namespace shears {

class Scheduler {
 public:
  Scheduler(const LoadedEngine& engine, const Seat::Terms& terms, JobQueue& queue);
  // It fails the jobs that are left, and closes the queue.
  ~Scheduler();

  void run_until_interrupted();

 private:
  void seat_waiting_jobs();
  void seat(Job job);
  double read_a_chunk();
  bool generate_a_token_each();

  Seat::Terms terms_;
  JobQueue& queue_;
  std::deque<Seat> seats_;
  std::vector<shears_conversation*> together_;
  size_t next_reader_ = 0;
  uint64_t turn_ = 0;
};

}  // namespace shears
