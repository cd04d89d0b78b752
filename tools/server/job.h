// What passes between the threads of connections and the engine's: requests, and their replies.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "tools/server/http_error.h"
#include "tools/support/engine/request.h"

namespace shears {

struct Usage {
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;    // Those of the prompt that were not read again.
  uint64_t recalled_tokens = 0;  // For the last message. They are not among those of the prompt.
  uint64_t completion_tokens = 0;
  uint64_t evicted = 0;  // Of the whole conversation.
  uint64_t pinned = 0;
  uint64_t unpinned = 0;  // The end of a system prompt that was too long to pin.
};

// A reply on its way to a connection. The engine never waits for it to be taken.
class Outbox {
 public:
  struct News {
    bool is_over() const { return finish_reason != nullptr || error; }

    bool started = false;  // The prompt was read.
    std::string text{};    // That came since the last news.
    Usage usage{};
    const char* finish_reason = nullptr;
    std::optional<HttpError> error{};
  };

  // Unless it `streams`, only the end is news.
  explicit Outbox(bool streams) : streams_(streams) {}

  // A null `finish_reason` means that more follows.
  void post(std::string_view text, const Usage& usage, const char* finish_reason);
  void fail(const HttpError& error);
  bool is_abandoned() const { return abandoned_; }

  std::optional<News> take(std::chrono::milliseconds max_wait);
  void abandon() { abandoned_ = true; }

 private:
  bool streams_;
  std::atomic<bool> abandoned_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool has_news_ = false;
  News news_;
};

// The right to one of the places for requests, which it gives back when it is destroyed.
using Ticket = std::unique_ptr<std::atomic<size_t>, void (*)(std::atomic<size_t>*)>;

struct Job {
  Ticket ticket;
  Request request;
  std::shared_ptr<Outbox> outbox;
};

class JobQueue {
 public:
  // `places` is for the jobs that wait and those that are being served.
  explicit JobQueue(size_t places) : places_(places) {}

  // Both throw HttpError.
  Ticket admit();
  void push(Job job);

  std::optional<Job> pop(std::chrono::milliseconds max_wait);
  void drop_abandoned();
  // Fails the jobs that wait, and all that come later.
  void close();

  size_t size() const;

 private:
  size_t places_;
  std::atomic<size_t> tickets_ = 0;
  mutable std::mutex mutex_;
  std::condition_variable pushed_;
  std::deque<Job> jobs_;
  bool closed_ = false;
};

}  // namespace shears
