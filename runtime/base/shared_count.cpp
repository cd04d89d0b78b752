#include "runtime/base/shared_count.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>

namespace shears {
namespace {

// A longer wait is for a long item, or for a thread that has lost its core and could use ours.
constexpr std::chrono::microseconds kSpin(100);
constexpr int kLooksBetweenClocks = 64;

bool reached(uint32_t count, uint32_t goal) { return static_cast<int32_t>(count - goal) >= 0; }

void relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__) || defined(__arm__)
  asm volatile("yield");
#endif
}

// std::atomic::wait would first yield, which on a busy core gives away a whole time slice.
void futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

}  // namespace

void SharedCount::add_and_wait(uint32_t amount, uint32_t goal) {
  if (amount > 0 && count_.fetch_add(amount) + amount == goal) {
    if (sleepers_.load() > 0) futex(count_, FUTEX_WAKE_PRIVATE, INT_MAX);
  } else if (!spin(goal)) {
    sleep(goal);
  }
}

bool SharedCount::spin(uint32_t goal) const {
  using Clock = std::chrono::steady_clock;
  const auto look = [&] {
    for (int i = 0; i < kLooksBetweenClocks; ++i, relax()) {
      if (reached(count_.load(std::memory_order_acquire), goal)) return true;
    }
    return false;
  };
  if (look()) return true;
  for (const Clock::time_point end = Clock::now() + kSpin; Clock::now() < end;) {
    if (look()) return true;
  }
  return false;
}

void SharedCount::sleep(uint32_t goal) {
  ++sleepers_;
  for (uint32_t seen = 0; !reached(seen = count_.load(), goal);) {
    futex(count_, FUTEX_WAIT_PRIVATE, seen);
  }
  --sleepers_;
}

}  // namespace shears
