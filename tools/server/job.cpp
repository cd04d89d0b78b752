#include "tools/server/job.h"

#include <algorithm>
#include <utility>

#include "tools/support/program/limits.h"

namespace shears {

std::string unpinned_warning(const Usage& usage) {
  const uint64_t all = usage.pinned + usage.unpinned;
  // A system prompt may take three quarters of what can be pinned.
  return "only the first " + std::to_string(usage.pinned) + " of the " + std::to_string(all) +
         " tokens of the system prompt and tools are pinned, so the rest may be evicted; start the "
         "server with -c " +
         std::to_string((all * 4 / 3 / 512 + 2) * 512) + ", or with a larger --memory";
}

void Outbox::post(const Reply& piece, std::span<const Logprob> logprobs, const Usage& usage,
                  Finish finish) {
  const std::lock_guard lock(mutex_);
  const bool is_first = !std::exchange(news_.started, true);
  news_.reply.append(piece);
  news_.logprobs.insert(news_.logprobs.end(), logprobs.begin(), logprobs.end());
  news_.usage = usage;
  news_.finish = finish;
  has_news_ = has_news_ || news_.is_over() || (streams_ && (is_first || !piece.empty()));
  if (has_news_) changed_.notify_one();
}

void Outbox::fail(const HttpError& error) {
  const std::lock_guard lock(mutex_);
  news_.error = error;
  has_news_ = true;
  changed_.notify_one();
}

std::optional<News> Outbox::take(std::chrono::milliseconds max_wait) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, max_wait, [&] { return has_news_; })) return std::nullopt;
  has_news_ = false;
  return std::exchange(news_, {.started = news_.started, .usage = news_.usage});
}

Lease& Lease::operator=(Lease&& other) noexcept {
  std::swap(used_, other.used_);
  std::swap(capacity_, other.capacity_);
  std::swap(amount_, other.amount_);
  return *this;
}

bool Lease::resize(uint64_t amount) {
  if (amount == amount_) return true;
  uint64_t used = *used_;
  do {
    if (used - amount_ + amount > capacity_) return false;
  } while (!used_->compare_exchange_weak(used, used - amount_ + amount));
  amount_ = amount;
  return true;
}

// A list that grows may have twice the room that it uses, and a slot has a copy of one reply.
uint64_t ServerTask::bytes() const {
  const Sampling& sampling = request.sampling;
  const uint64_t entries = sampling.top_logprobs ? 1 + *sampling.top_logprobs : 0;
  const uint64_t token_bytes = 2 * entries * sizeof(Logprob);
  const uint64_t tokens = std::min<uint64_t>(sampling.max_tokens, limits::kServedReplyBytes);
  const uint64_t reply_bytes =
      std::min<uint64_t>(limits::kServedReplyBytes, tokens * limits::kTokenBytes);
  uint64_t sum = form.argument_types.size() + sampling.biases.size() * sizeof(shears_logit_bias) +
                 reply_bytes + choices() * (reply_bytes + tokens * token_bytes);
  constexpr uint64_t kEchoCopies = 16;  // JSON may take six bytes for one, in a string that grows.
  sum += kEchoCopies * echo_bytes;
  if (request.schema) sum += request.schema->automaton.size();
  for (const std::string& question : request.steering) sum += question.size();
  for (const Script& prompt : prompts) {
    const uint64_t max_tokens = prompt.text.size() + prompt.tokens.size();
    sum += prompt.bytes();
    if (scores_prompt) sum += max_tokens * (sizeof(shears_token) + replies_each * token_bytes);
  }
  return sum;
}

Lease JobQueue::admit() {
  Lease place(used_places_, places_);
  if (place.resize(1)) return place;
  throw HttpError(429, "server_busy",
                  "the server already has the " + std::to_string(places_) +
                      " requests that --parallel and --queue allow; try again later");
}

Lease JobQueue::reserve(uint64_t bytes) {
  Lease memory(used_bytes_, bytes_);
  resize(memory, bytes);
  return memory;
}

void JobQueue::resize(Lease& memory, uint64_t bytes) {
  if (memory.resize(bytes)) return;
  if (bytes <= memory.capacity()) {
    throw HttpError(429, "server_busy",
                    "other requests hold the memory that this one needs; try again later");
  }
  throw HttpError(413, "request_too_large",
                  std::string("the request and its replies may take ") + SizeText(bytes).c_str() +
                      ", and all requests share " + SizeText(memory.capacity()).c_str() +
                      "; ask for fewer choices, tokens or logprobs, or raise --queue");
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
