#include "tools/server/scheduler.h"

#include <algorithm>

#include "runtime/base/stopwatch.h"

namespace shears {
namespace {

using namespace std::chrono_literals;

// Numbers that are not finite end only the replies that had them.
bool can_go_on(const Seat& seat, const shears_error& of_the_pass) {
  if (of_the_pass.code != SHEARS_NOT_FINITE) return of_the_pass.code == SHEARS_OK;
  const float* logits = nullptr;
  return attempt(shears_logits, seat.conversation(), &logits).code == SHEARS_OK;
}

}  // namespace

Scheduler::Scheduler(const LoadedEngine& engine, const Seat::Terms& terms, JobQueue& queue)
    : terms_(terms), queue_(queue) {
  for (size_t i = 0; engine.handle(i) != nullptr; ++i)
    seats_.emplace_back(engine.handle(i), terms_);
  together_.reserve(seats_.size());
}

Scheduler::~Scheduler() {
  queue_.close();
  for (Seat& seat : seats_) seat.fail(shutting_down());
}

// While a long prompt is being read, the replies of others get half of the time.
void Scheduler::run_until_interrupted() {
  while (!interrupted()) {
    queue_.drop_abandoned();
    for (Seat& seat : seats_) seat.drop_if_abandoned();
    seat_waiting_jobs();
    const double owed_seconds = read_a_chunk();
    const Stopwatch watch;
    while (generate_a_token_each() && watch.seconds() < owed_seconds) continue;
  }
}

void Scheduler::seat_waiting_jobs() {
  while (std::ranges::any_of(seats_, &Seat::is_free)) {
    std::optional<Job> job = queue_.pop(std::ranges::all_of(seats_, &Seat::is_free) ? 100ms : 0ms);
    if (!job) return;
    seat(std::move(*job));
  }
}

void Scheduler::seat(Job job) {
  const Transcript& transcript = job.request.transcript;
  Seat* chosen = &*std::ranges::find_if(seats_, &Seat::is_free);
  for (Seat& seat : seats_) {
    if (!seat.is_free()) continue;
    if (seat.is_extended_by(transcript)) return seat.go_on_with(std::move(job), ++turn_);
    if (seat.worth() < chosen->worth()) chosen = &seat;
  }
  const Seat* donor = nullptr;
  if (const std::optional<Digest> pins = transcript.pins()) {
    for (const Seat& seat : seats_) {
      if (donor != chosen && seat.has_pinned(*pins)) donor = &seat;
    }
  }
  chosen->start(std::move(job), ++turn_, donor);
}

// Prompts take turns. Returns the time that it took, unless that prompt is now read.
double Scheduler::read_a_chunk() {
  for (size_t tried = 0; tried < seats_.size(); ++tried) {
    Seat& seat = seats_[next_reader_];
    next_reader_ = (next_reader_ + 1) % seats_.size();
    if (!seat.is_reading()) continue;
    const Stopwatch watch;
    seat.read_a_chunk();
    return seat.is_reading() ? watch.seconds() : 0;
  }
  return 0;
}

// Returns whether any reply goes on.
bool Scheduler::generate_a_token_each() {
  together_.clear();
  for (const Seat& seat : seats_) {
    if (seat.wants_token()) together_.push_back(seat.conversation());
  }
  const shears_error error =
      attempt(shears_read_together, terms_.engine, together_.data(), together_.size());
  for (Seat& seat : seats_) {
    if (!seat.is_replying()) continue;
    if (can_go_on(seat, error)) {
      seat.generate_a_token();
    } else {
      seat.fail({500, "internal_error", error.message});
    }
  }
  return std::ranges::any_of(seats_, &Seat::is_replying);
}

}  // namespace shears
