#include "runtime/base/system/host.h"

#include <doctest/doctest.h>
#include <sched.h>

#include <algorithm>
#include <string>
#include <utility>

#include "runtime/base/limits.h"
#include "runtime/base/system/team.h"
#include "tests/support/temp_folder.h"

namespace shears {
namespace {

constexpr uint64_t kMiB = 1 << 20;

// A stand-in for /proc and /sys.
struct FakeHost {
  void set(const std::string& path, const std::string& text) { write_file(root / path, text); }
  void set_cgroup(const std::string& path, const std::string& text) {
    set("sys/fs/cgroup/" + path, text + "\n");
  }
  size_t threads() const { return default_threads(root.path().c_str()); }
  MemoryRoom room() const { return memory_room(root.path().c_str()); }

  TempFolder root;
};

cpu_set_t affinity() {
  cpu_set_t mask;
  REQUIRE(sched_getaffinity(0, sizeof(mask), &mask) == 0);
  return mask;
}

size_t cpus_up_to(size_t max) {
  const cpu_set_t mask = affinity();
  return std::min({static_cast<size_t>(CPU_COUNT(&mask)), max, max_threads()});
}

TEST_CASE_FIXTURE(FakeHost, "without /proc and /sys nothing is limited") {
  CHECK(threads() == cpus_up_to(limits::kThreads));
  CHECK(room().resident.bytes == UINT64_MAX);
}

TEST_CASE_FIXTURE(FakeHost, "threads keep to the affinity mask") {
  const cpu_set_t before = affinity();
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof(one), &one) == 0);
  CHECK(threads() == 1);
  REQUIRE(sched_setaffinity(0, sizeof(before), &before) == 0);
}

TEST_CASE_FIXTURE(FakeHost, "hardware threads of one core count once") {
  const cpu_set_t mask = affinity();
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    set("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
        "0-1023\n");
  }
  CHECK(threads() == 1);
}

TEST_CASE_FIXTURE(FakeHost, "little cores get no thread, and cores that are nearly as fast do") {
  const cpu_set_t mask = affinity();
  const size_t cpus = cpus_up_to(limits::kThreads);
  const auto with_first_core_at = [&](const char* capacity) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &mask)) continue;
      set("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/cpu_capacity",
          std::exchange(capacity, "1024\n"));
    }
    return threads();
  };
  CHECK(with_first_core_at("414\n") == std::max<size_t>(cpus - 1, 1));
  CHECK(with_first_core_at("870\n") == cpus);
  CHECK(with_first_core_at("") == cpus);
}

TEST_CASE_FIXTURE(FakeHost, "the tightest version 2 quota up the hierarchy limits threads") {
  set("proc/self/cgroup", "0::/a/b\n");
  set_cgroup("a/b/cpu.max", "max 100000");
  CHECK(threads() == cpus_up_to(limits::kThreads));
  set_cgroup("a/b/cpu.max", "200000 100000");
  CHECK(threads() == cpus_up_to(2));
  for (const char* quota : {"190000 100000", "100000 100000", "1000 100000"}) {
    set_cgroup("a/cpu.max", quota);
    CHECK(threads() == 1);
  }
}

TEST_CASE_FIXTURE(FakeHost, "a version 1 quota is found in a container told the host's path") {
  set("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/\n");
  set_cgroup("cpu/other/cpu.cfs_quota_us", "1000");
  set_cgroup("cpu/other/cpu.cfs_period_us", "100000");
  set_cgroup("cpu/cpu.cfs_period_us", "100000");
  set_cgroup("cpu/cpu.cfs_quota_us", "-1");
  CHECK(threads() == cpus_up_to(limits::kThreads));
  set_cgroup("cpu/cpu.cfs_quota_us", "100000");
  CHECK(threads() == 1);
}

TEST_CASE_FIXTURE(FakeHost, "garbled files set no limit") {
  set("proc/self/cgroup", "\n:\n0::/\n0::no-slash");
  set("proc/meminfo", "MemAvailable:");
  set_cgroup("memory.max", "99999999999999999999999");
  for (const char* quota : {"", "100000", "100000 0", "x y"}) {
    set_cgroup("cpu.max", quota);
    CHECK(threads() == cpus_up_to(limits::kThreads));
  }
  CHECK(room().resident.bytes == UINT64_MAX);
}

TEST_CASE_FIXTURE(FakeHost, "resident room is the least of free memory and version 2 limits") {
  set("proc/meminfo", "MemTotal: 999999 kB\nMemFree: 1 kB\nMemAvailable:     512000 kB\n");
  set("proc/self/cgroup", "0::/a/b\n");
  set_cgroup("a/b/memory.max", "max");
  CHECK(room().resident.bytes == 500 * kMiB);
  CHECK(std::string(room().resident.limit) == "the free memory");

  set_cgroup("a/memory.max", "1000");
  set_cgroup("a/memory.current", "900");
  set_cgroup("a/memory.stat", "anon 300\nfile 600\nshmem 100\ninactive_file 400\nactive_file 100");
  CHECK(room().resident.bytes == 600);
  CHECK(std::string(room().resident.limit) == "the cgroup's memory limit");

  set_cgroup("a/memory.high", "max");
  CHECK(room().resident.bytes == 600);
  set_cgroup("a/memory.high", "700");
  CHECK(room().resident.bytes == 300);
  CHECK(std::string(room().resident.limit) == "the cgroup's memory.high");
  set_cgroup("a/b/memory.high", "200");
  CHECK(room().resident.bytes == 200);

  set_cgroup("a/memory.current", "5000");
  CHECK(room().resident.bytes == 0);
}

TEST_CASE_FIXTURE(FakeHost, "a version 1 memory limit counts the pages of files as free") {
  set("proc/self/cgroup", "7:memory:/job\n");
  set_cgroup("memory/memory.limit_in_bytes", "9223372036854771712");
  CHECK(room().resident.bytes == UINT64_MAX);
  set_cgroup("memory/job/memory.limit_in_bytes", "1000");
  set_cgroup("memory/job/memory.usage_in_bytes", "700");
  set_cgroup("memory/job/memory.stat",
             "active_file 1\ntotal_inactive_file 50\ntotal_active_file 9");
  CHECK(room().resident.bytes == 359);
}

TEST_CASE("the real machine has a thread and some memory") {
  CHECK(default_threads() >= 1);
  CHECK(default_threads() <= cpus_up_to(limits::kThreads));
  CHECK(memory_room().resident.bytes > kMiB);
  CHECK(memory_room().resident.bytes < UINT64_MAX);
}

}  // namespace
}  // namespace shears
