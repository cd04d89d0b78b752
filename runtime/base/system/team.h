// A fixed team of threads that all run the same code, and share out its loops.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/assert.h"
#include "runtime/base/status.h"

namespace shears {

// A count that threads add to, and wait on.

class alignas(Arena::kAlignment) SharedCount {
 public:
  // Returns once the count has reached `goal`, modulo 2^32, and what the threads wrote before they
  // added is visible. It spins briefly, and then sleeps. The addition that reaches a goal must come
  // with that goal, or else those who sleep on it are not woken.
  void add_and_wait(uint32_t amount, uint32_t goal);

 private:
  bool spin(uint32_t goal) const;
  void sleep(uint32_t goal);

  std::atomic<uint32_t> count_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
};

// One thread's place in the team, while the team runs.
class Worker {
 public:
  size_t index() const { return index_; }

  // Calls `work(item)` once for each item below `items`, on some thread, and returns when all are
  // done. Every worker must make the same calls in the same order.
  //
  // A thread starts on its own stretch of items, which keeps its reads in order, and then helps
  // with the others'. It waits for items and never for threads, so a slow or busy core holds up no
  // more than the one item that it has taken. Such a worker may be any number of calls behind, so
  // outside `work` it must read nothing that the run writes.
  template <class Work>
  void share(size_t items, Work work) {
    const size_t threads = stretches_.size();
    SHEARS_ASSERT(index_ < threads && items <= INT32_MAX);
    uint32_t done = 0;
    ++round_;
    for (size_t turn = 0; turn < threads; ++turn) {
      const size_t owner = (index_ + turn) % threads;
      const size_t first = divide_up(items * owner, threads);
      const size_t size = divide_up(items * (owner + 1), threads) - first;
      for (size_t next = 0; (next = stretches_[owner].take(round_, size)) < size; ++done) {
        work(first + next);
      }
    }
    goal_ += static_cast<uint32_t>(items);
    done_.add_and_wait(done, goal_);
  }

 private:
  friend class Team;

  struct alignas(Arena::kAlignment) Stretch {
    // Gives `size` or more once the round has no item left here.
    size_t take(uint32_t round, size_t size) {
      const uint64_t start = uint64_t{round} << 32;
      for (uint64_t seen = next.load(std::memory_order_relaxed);;) {
        const uint64_t own = std::max(seen, start);
        if (own - start >= size) return size;
        if (next.compare_exchange_weak(seen, own + 1, std::memory_order_relaxed)) {
          return static_cast<size_t>(own - start);
        }
      }
    }

    std::atomic<uint64_t> next = 0;  // The round, and below it the item.
  };

  Worker(size_t index, std::span<Stretch> stretches, SharedCount& done)
      : index_(index), stretches_(stretches), done_(done) {}

  size_t index_;
  std::span<Stretch> stretches_;  // One for each thread.
  SharedCount& done_;             // The items of all rounds so far.
  uint32_t round_ = 0;
  uint32_t goal_ = 0;
};

// The largest team: one thread, in a build without OpenMP.
size_t max_threads();

class Team {
 public:
  Team(Arena& arena, size_t threads);

  // Starts the threads. No later run allocates, if it comes from the thread that called this.
  Status start();

  // Calls `work(worker)` on every thread, the caller's included, and waits for them all.
  template <class Work>
  void run(Work work) {
    run([](void* context, Worker& worker) { (*static_cast<Work*>(context))(worker); }, &work);
  }

 private:
  void run(void (*work)(void*, Worker&), void* context);

  std::span<Worker::Stretch> stretches_;
  std::span<SharedCount> done_;  // [1]
};

// While one exists, a library that this thread calls starts no OpenMP threads of its own. Only
// builds with OpenMP have it.
class SerialScope {
 public:
  SerialScope();
  SerialScope(const SerialScope&) = delete;
  SerialScope& operator=(const SerialScope&) = delete;
  ~SerialScope();

 private:
  int threads_;
};

// The address space, not the resident memory, that the stacks of a team's threads reserve.
uint64_t stack_address_bytes(size_t threads);

}  // namespace shears
