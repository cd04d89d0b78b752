#include "runtime/base/system/team.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>
#include <vector>

#include "tests/support/skip.h"

namespace shears {
namespace {

struct TestTeam {
  explicit TestTeam(size_t threads) : arena(block), team(arena, threads) {
    REQUIRE(team.start().ok());
  }

  alignas(Arena::kAlignment) std::array<std::byte, 1024> block{};
  Arena arena;
  Team team;
};

TEST_CASE("each item is done once, and before any item of the next loop") {
  for (const size_t threads : {1, 2, 5}) {
    TestTeam test(threads);
    std::vector<size_t> done(40);
    std::atomic<size_t> early = 0;
    test.team.run([&](Worker& worker) {
      for (size_t items = 0; items <= done.size(); ++items) {
        worker.share(items, [&](size_t i) { ++done[i]; });
        worker.share(items, [&](size_t i) { early += done[items - 1 - i] != i + 1; });
      }
    });
    CHECK(early == 0);
    CHECK(done.front() == done.size());
  }
}

TEST_CASE("the others take over the items of a thread that is stuck" *
          doctest::skip(lacks_threads())) {
  TestTeam test(3);
  std::atomic<size_t> done = 0;
  test.team.run([&](Worker& worker) {
    worker.share(30, [&](size_t i) {
      while (i == 0 && done < 29) std::this_thread::yield();
      ++done;
    });
  });
  CHECK(done == 30);
}

TEST_CASE("the others go on without a thread that comes late, and it finds nothing left to do") {
  TestTeam test(3);
  std::atomic<size_t> done = 0;
  std::atomic<size_t> by_the_late = 0;
  test.team.run([&](Worker& worker) {
    while (worker.index() == 1 && done < 100) std::this_thread::yield();
    for (int round = 0; round < 10; ++round) {
      worker.share(10, [&](size_t) {
        by_the_late += worker.index() == 1;
        ++done;
      });
    }
  });
  CHECK(done == 100);
  CHECK(by_the_late == 0);
}

TEST_CASE("threads that wait for a long item sleep, and are woken by its end") {
  TestTeam test(3);
  std::atomic<size_t> busy = 0;
  const auto own_seconds = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  };
  test.team.run([&](Worker& worker) {
    const double start = own_seconds();
    worker.share(1, [](size_t) { std::this_thread::sleep_for(std::chrono::milliseconds(400)); });
    busy += own_seconds() - start > 0.05;
  });
  CHECK(busy == 0);
}

}  // namespace
}  // namespace shears
