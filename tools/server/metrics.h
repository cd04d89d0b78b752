// What the server has done, for /metrics. Any thread may use it.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "runtime/include/shears.h"
#include "tools/server/job.h"

namespace shears {

class Metrics {
 public:
  Metrics(size_t slots, uint64_t planned_bytes) : slots_(slots), planned_bytes_(planned_bytes) {}

  void count_response(int status);
  // The statistics are those of its conversation.
  void count_job(const Usage& usage, const shears_statistics& before,
                 const shears_statistics& after);

  // In Prometheus's text format.
  std::string text(size_t queued) const;

  std::atomic<size_t> busy_slots = 0;

 private:
  size_t slots_;
  uint64_t planned_bytes_;
  mutable std::mutex mutex_;
  std::map<int, uint64_t> responses_;
  uint64_t read_tokens_ = 0;
  uint64_t cached_tokens_ = 0;
  uint64_t generated_tokens_ = 0;
  uint64_t evicted_tokens_ = 0;
  double prompt_seconds_ = 0;
  double decode_seconds_ = 0;
};

}  // namespace shears
