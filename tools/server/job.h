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
#include <vector>

#include "tools/server/http_error.h"
#include "tools/support/chat/reply_parser.h"
#include "tools/support/engine/request.h"

namespace shears {

struct Usage {
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;    // Those of the prompt that were not read again.
  uint64_t recalled_tokens = 0;  // For the last message. They are not among those of the prompt.
  uint64_t completion_tokens = 0;
  double prompt_seconds = 0;
  double reply_seconds = 0;
  // The tokens of the whole conversation, by how a head holds them on average.
  uint64_t precise = 0;
  uint64_t coarse = 0;
  uint64_t evicted = 0;
  uint64_t pinned = 0;
  uint64_t unpinned = 0;  // The end of a system prompt that was too long to pin.
};

std::string unpinned_warning(const Usage& usage);

enum class Finish : uint8_t { not_yet, stop, length, tool_calls };

// What has happened to a reply since the last news of it.
struct News {
  bool is_over() const { return finish != Finish::not_yet || error; }

  bool started = false;  // The prompt was read.
  Reply reply{};
  // For each token, its own and then those of the likeliest. Any of the prompt come first.
  std::vector<Logprob> logprobs{};
  Usage usage{};
  Finish finish = Finish::not_yet;
  std::optional<HttpError> error{};
};

// A reply on its way to a connection. The engine never waits for it to be taken.
class Outbox {
 public:
  // Unless it `streams`, only the end is news.
  explicit Outbox(bool streams) : streams_(streams) {}

  void post(const Reply& piece, std::span<const Logprob> logprobs, const Usage& usage,
            Finish finish);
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

// A part of something that all requests share, which it gives back when it is destroyed.
class Lease {
 public:
  Lease() = default;
  Lease(std::atomic<uint64_t>& used, uint64_t capacity) : used_(&used), capacity_(capacity) {}
  Lease(Lease&& other) noexcept { *this = std::move(other); }
  Lease& operator=(Lease&& other) noexcept;
  ~Lease() { resize(0); }

  // Returns false, and changes nothing, if others have too much.
  bool resize(uint64_t amount);
  uint64_t capacity() const { return capacity_; }

 private:
  std::atomic<uint64_t>* used_ = nullptr;
  uint64_t capacity_ = 0;
  uint64_t amount_ = 0;
};

// All that one request of any API asks for. Its choices are served one after another.
struct ServerTask {
  size_t choices() const { return prompts.size() * replies_each; }
  const Script& prompt_of(size_t choice) const { return prompts[choice / replies_each]; }
  // The most that it holds until its response is sent.
  uint64_t bytes() const;

  std::vector<Script> prompts{};
  size_t replies_each = 1;
  Request request{};  // Without its script.
  ReplyForm form{};
  uint64_t echo_bytes = 0;  // Of the longest prompt that the response repeats.
  bool scores_prompt = false;
  bool must_end_itself = false;  // Whether a stop string leaves the reply incomplete.
  bool thinks = false;
  bool holds_reply = false;  // Whether the next request is likely to be this one and its reply.
  Lease memory{};
};

struct Job {
  std::shared_ptr<ServerTask> task;
  size_t choice;
  std::shared_ptr<Outbox> outbox;
  Lease place{};  // In the queue. The last job of a task has it.
};

class JobQueue {
 public:
  // Both are for the requests that wait and those that are being served.
  JobQueue(size_t places, uint64_t bytes) : places_(places), bytes_(bytes) {}

  // These throw HttpError.
  Lease admit();
  Lease reserve(uint64_t bytes);
  static void resize(Lease& memory, uint64_t bytes);
  void push(Job job);

  std::optional<Job> pop(std::chrono::milliseconds max_wait);
  void drop_abandoned();
  // Fails the jobs that wait, and all that come later.
  void close();

  size_t size() const;

 private:
  size_t places_;
  uint64_t bytes_;
  std::atomic<uint64_t> used_places_ = 0;
  std::atomic<uint64_t> used_bytes_ = 0;
  mutable std::mutex mutex_;
  std::condition_variable pushed_;
  std::deque<Job> jobs_;
  bool closed_ = false;
};

}  // namespace shears
