#include "runtime/base/team.h"

#include <pthread.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#include <array>
#include <cstring>
#include <memory>
#include <mutex>

#include "runtime/base/limits.h"

namespace shears {
namespace {

// OpenMP ends the process when it cannot start a thread, so we find that out first.
Status probe_threads(size_t threads) {
  std::mutex gate;
  const auto pass = [](void* mutex) -> void* {
    const std::scoped_lock lock(*static_cast<std::mutex*>(mutex));
    return nullptr;
  };
  std::array<pthread_t, limits::kThreads> probes{};
  size_t started = 0;
  int error = 0;
  gate.lock();
  while (started + 1 < threads && error == 0) {
    error = pthread_create(&probes[started], nullptr, pass, &gate);
    if (error == 0) ++started;
  }
  gate.unlock();
  for (size_t i = 0; i < started; ++i) pthread_join(probes[i], nullptr);
  if (error == 0) return {};
  return fail(Code::out_of_memory, "the system allows %zu of the %zu threads: %s", started + 1,
              threads, std::strerror(error));
}

}  // namespace

Team::Team(Arena& arena, size_t threads)
    : stretches_(arena.take<Worker::Stretch>(threads)), done_(arena.take<SharedCount>(1)) {}

Status Team::start() {
  SHEARS_TRY(probe_threads(stretches_.size()));
  // libgomp allocates until it has a finished team of this size to use again.
  for (int i = 0; i < 2; ++i) run([](Worker&) {});
  return {};
}

void Team::run(void (*work)(void*, Worker&), void* context) {
  std::uninitialized_default_construct(stretches_.begin(), stretches_.end());
  std::uninitialized_default_construct(done_.begin(), done_.end());
  if (stretches_.size() == 1) {  // libgomp allocates for every region of one thread.
    Worker worker(0, stretches_, done_[0]);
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
size_t most_threads() { return limits::kThreads; }
SerialScope::SerialScope() : threads_(omp_get_max_threads()) { omp_set_num_threads(1); }
SerialScope::~SerialScope() { omp_set_num_threads(threads_); }
#else
size_t most_threads() { return 1; }
#endif

size_t stack_address_bytes(size_t threads) {
  pthread_attr_t attributes;
  size_t bytes = 0;
  pthread_attr_init(&attributes);
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_destroy(&attributes);
  return (threads - 1) * bytes;
}

}  // namespace shears
