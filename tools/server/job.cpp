#include "tools/server/job.h"

namespace shears {

void Outbox::post(std::string_view text, const Usage& usage, const char* finish_reason) {
  const std::lock_guard lock(mutex_);
  const bool is_first = !std::exchange(news_.started, true);
  news_.text += text;
  news_.usage = usage;
  news_.finish_reason = finish_reason;
  has_news_ = has_news_ || news_.is_over() || (streams_ && (is_first || !text.empty()));
  if (has_news_) changed_.notify_one();
}

void Outbox::fail(const HttpError& error) {
  const std::lock_guard lock(mutex_);
  news_.error = error;
  has_news_ = true;
  changed_.notify_one();
}

std::optional<Outbox::News> Outbox::take(std::chrono::milliseconds max_wait) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, max_wait, [&] { return has_news_; })) return std::nullopt;
  has_news_ = false;
  std::string text = std::exchange(news_.text, {});
  News taken = news_;
  taken.text = std::move(text);
  return taken;
}

Ticket JobQueue::admit() {
  const std::lock_guard lock(mutex_);
  if (tickets_ == places_) {
    throw HttpError(429, "server_busy",
                    "the server has the " + std::to_string(places_) +
                        " requests that --parallel and --queue allow; try again later");
  }
  ++tickets_;
  return {&tickets_, [](std::atomic<size_t>* tickets) { --*tickets; }};
}

void JobQueue::push(Job job) {
  const std::lock_guard lock(mutex_);
  if (closed_) throw shutting_down();
  jobs_.push_back(std::move(job));
  pushed_.notify_one();
}

std::optional<Job> JobQueue::pop(std::chrono::milliseconds max_wait) {
  std::unique_lock lock(mutex_);
  if (jobs_.empty() && max_wait.count() > 0) pushed_.wait_for(lock, max_wait);
  if (jobs_.empty()) return std::nullopt;
  Job job = std::move(jobs_.front());
  jobs_.pop_front();
  return job;
}

void JobQueue::drop_abandoned() {
  const std::lock_guard lock(mutex_);
  std::erase_if(jobs_, [](const Job& job) { return job.outbox->is_abandoned(); });
}

void JobQueue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (const Job& job : jobs_) job.outbox->fail(shutting_down());
  jobs_.clear();
}

size_t JobQueue::size() const {
  const std::lock_guard lock(mutex_);
  return jobs_.size();
}

}  // namespace shears
