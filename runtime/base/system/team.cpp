#include "runtime/base/system/team.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#include <algorithm>
#include <array>
#include <cctype>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "runtime/base/checked.h"
#include "runtime/base/limits.h"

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

// OpenMP spells a size as a number and then B, K, M or G. Without one it is K.
std::optional<size_t> size_in(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr) return std::nullopt;
  char* end = nullptr;
  const uint64_t number = std::strtoull(text, &end, 10);
  const auto after_blanks = [](const char* rest) { return rest + std::strspn(rest, " \t\n"); };
  const char* unit = after_blanks(end);
  if (end == text || (*unit != '\0' && *after_blanks(unit + 1) != '\0')) return std::nullopt;
  const auto letter = static_cast<char>(std::toupper(*unit == '\0' ? 'K' : *unit & 0xff));
  const size_t power = std::string_view("BKMG").find(letter);
  if (power == std::string_view::npos) return std::nullopt;
  const Checked bytes = Checked(number) * (uint64_t{1} << 10 * power);
  if (!bytes.at_most(SIZE_MAX)) return std::nullopt;
  return static_cast<size_t>(bytes.value());
}

// Those that OpenMP starts its threads with.
struct ThreadAttributes {
  ThreadAttributes() {
    pthread_attr_init(&value);
    for (const char* variable : {"GOMP_STACKSIZE", "OMP_STACKSIZE"}) {
      if (const auto bytes = size_in(variable)) pthread_attr_setstacksize(&value, *bytes);
    }
  }
  ThreadAttributes(const ThreadAttributes&) = delete;
  ThreadAttributes& operator=(const ThreadAttributes&) = delete;
  ~ThreadAttributes() { pthread_attr_destroy(&value); }

  pthread_attr_t value{};
};

// OpenMP's settings may allow fewer threads, as they do by default within the caller's own region.
size_t allowed_of([[maybe_unused]] size_t threads) {
#ifdef _OPENMP
  if (omp_get_active_level() < omp_get_max_active_levels()) {
    return std::min(threads, static_cast<size_t>(omp_get_thread_limit()));
  }
#endif
  return 1;
}

// OpenMP ends the process when it cannot start a thread, so we find that out first.
Status probe_threads(size_t threads) {
  std::mutex gate;
  const auto pass = [](void* mutex) -> void* {
    const std::scoped_lock lock(*static_cast<std::mutex*>(mutex));
    return nullptr;
  };
  std::array<pthread_t, limits::kThreads> probes{};
  const ThreadAttributes attributes;
  size_t started = 0;
  int error = 0;
  gate.lock();
  while (started + 1 < threads && error == 0) {
    error = pthread_create(&probes[started], &attributes.value, pass, &gate);
    if (error == 0) ++started;
  }
  gate.unlock();
  for (size_t i = 0; i < started; ++i) pthread_join(probes[i], nullptr);
  if (error == 0) return {};
  return fail(Code::out_of_memory, "the system allows %zu of the %zu threads: %s", started + 1,
              threads, std::strerror(error));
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

Team::Team(Arena& arena, size_t threads)
    : stretches_(arena.take<Worker::Stretch>(threads)), done_(arena.take<SharedCount>(1)) {}

Status Team::start() {
  SHEARS_TRY(probe_threads(allowed_of(stretches_.size())));
  // libgomp allocates until it has a finished team of this size to use again.
  for (int i = 0; i < 2; ++i) run([](Worker&) {});
  return {};
}

void Team::run(void (*work)(void*, Worker&), void* context) {
  SHEARS_ASSERT(!stretches_.empty() && stretches_.size() <= max_threads());
  std::uninitialized_default_construct(stretches_.begin(), stretches_.end());
  std::uninitialized_default_construct(done_.begin(), done_.end());
  if (allowed_of(stretches_.size()) == 1) {  // libgomp allocates for every region of one thread.
    Worker worker(0, stretches_.first(1), done_[0]);
    return work(context, worker);
  }
#ifdef _OPENMP
#pragma omp parallel num_threads(static_cast <int>(stretches_.size()))
  {
    // It may have granted fewer.
    Worker worker(omp_get_thread_num(), stretches_.first(omp_get_num_threads()), done_[0]);
    work(context, worker);
  }
#endif
}

#ifdef _OPENMP
size_t max_threads() { return limits::kThreads; }
SerialScope::SerialScope() : threads_(omp_get_max_threads()) { omp_set_num_threads(1); }
SerialScope::~SerialScope() { omp_set_num_threads(threads_); }
#else
size_t max_threads() { return 1; }
#endif

uint64_t stack_address_bytes(size_t threads) {
  const ThreadAttributes attributes;
  size_t bytes = 0;
  pthread_attr_getstacksize(&attributes.value, &bytes);
  // No address space is larger, and the caller adds to it.
  return (allowed_of(threads) - 1) * std::min<uint64_t>(bytes, uint64_t{1} << 48);
}

}  // namespace shears
