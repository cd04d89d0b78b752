#include "tools/server/metrics.h"

#include <unistd.h>

#include <fstream>

namespace shears {
namespace {

uint64_t resident_bytes() {
  uint64_t all_pages = 0;
  uint64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

std::string heading(const std::string& name, const char* help) {
  return "# HELP " + name + " " + help + "\n# TYPE " + name +
         (name.ends_with("_total") ? " counter\n" : " gauge\n");
}

template <class Number>
std::string metric(const std::string& name, Number value, const char* help) {
  return heading(name, help) + name + " " + std::to_string(value) + "\n";
}

}  // namespace

void Metrics::count_response(int status) {
  const std::lock_guard lock(mutex_);
  ++responses_[status];
}

void Metrics::count_job(const Usage& usage, const shears_statistics& before,
                        const shears_statistics& after) {
  const std::lock_guard lock(mutex_);
  read_tokens_ += after.prompt_tokens - before.prompt_tokens;
  cached_tokens_ += usage.cached_tokens;
  generated_tokens_ += usage.completion_tokens;
  evicted_tokens_ += after.evicted - std::min(after.evicted, before.evicted);
  prompt_seconds_ += after.prompt_seconds - before.prompt_seconds;
  decode_seconds_ += after.decode_seconds - before.decode_seconds;
}

std::string Metrics::text(size_t queued) const {
  const std::lock_guard lock(mutex_);
  std::string text = heading("shears_responses_total", "Responses, by their HTTP status.");
  for (const auto& [status, count] : responses_) {
    text += "shears_responses_total{status=\"" + std::to_string(status) + "\"} " +
            std::to_string(count) + "\n";
  }
  return text +
         metric("shears_conversations", slots_,
                "Conversations that the server has, as set by --parallel.") +
         metric("shears_conversations_busy", busy_slots.load(),
                "Conversations that are serving a request now.") +
         metric("shears_requests_queued", queued, "Requests that wait for a conversation.") +
         metric("shears_prompt_tokens_total", read_tokens_, "Prompt tokens that were prefilled.") +
         metric("shears_cached_tokens_total", cached_tokens_,
                "Prompt tokens that were already in the KV cache.") +
         metric("shears_generated_tokens_total", generated_tokens_, "Tokens that were generated.") +
         metric("shears_evicted_tokens_total", evicted_tokens_,
                "Tokens that were evicted from the KV cache, averaged over heads.") +
         metric("shears_prompt_seconds_total", prompt_seconds_, "Time spent in prefill.") +
         metric("shears_decode_seconds_total", decode_seconds_,
                "Time spent in decoding, added up over replies.") +
         metric("shears_planned_memory_bytes", planned_bytes_,
                "The planned upper bound on resident memory.") +
         metric("process_resident_memory_bytes", resident_bytes(), "Resident memory.");
}

}  // namespace shears
