#include "runtime/base/system/host.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#include <algorithm>
#include <array>
#include <bitset>
#include <charconv>
#include <cstdio>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/base/checked.h"
#include "runtime/base/system/team.h"

namespace shears {
namespace {

using Number = std::optional<uint64_t>;

// Removes the text up to the first `separator` from `text`, and returns it.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

// The number that `text` starts with. The kernel's "max" and "-1" give none.
Number leading_number(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  uint64_t value = 0;
  const bool ok = std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
  return ok ? Number(value) : std::nullopt;
}

// The start of one of the kernel's small files. It is empty if the file cannot be read.
class KernelFile {
 public:
  template <class... Arguments>
  explicit KernelFile(const char* path_format, Arguments... arguments) {
    std::snprintf(bytes_.data(), bytes_.size(), path_format, arguments...);
    const int descriptor = open(bytes_.data(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return;
    size_ = std::max<ssize_t>(0, read(descriptor, bytes_.data(), bytes_.size()));
    close(descriptor);
  }

  std::string_view text() const { return {bytes_.data(), size_}; }
  Number number() const { return leading_number(text()); }

  // The number on the line that starts with `key`.
  Number field(std::string_view key) const {
    for (std::string_view lines = text(); !lines.empty();) {
      const std::string_view line = take_until(lines, '\n');
      if (line.starts_with(key)) return leading_number(line.substr(key.size()));
    }
    return std::nullopt;
  }

 private:
  std::array<char, 4096> bytes_;
  size_t size_ = 0;
};

// One cgroup's folder.
struct Cgroup {
  const char* root;
  const char* controller;  // Empty in version 2, where one hierarchy holds them all.
  std::string_view path;

  bool is_version_2() const { return *controller == '\0'; }
  KernelFile file(const char* name) const {
    return KernelFile("%s/sys/fs/cgroup/%s%.*s/%s", root, controller, static_cast<int>(path.size()),
                      path.data(), name);
  }
};

bool lists(std::string_view names, std::string_view name) {
  while (!names.empty()) {
    if (take_until(names, ',') == name) return true;
  }
  return false;
}

// Visits the process's cgroup and each of its ancestors. A container may be told the host's path
// while its own group is mounted as the top one, which the walk reaches too.
template <class Visit>
void for_each_cgroup(const char* root, const char* controller, Visit visit) {
  const KernelFile memberships("%s/proc/self/cgroup", root);
  for (std::string_view lines = memberships.text(); !lines.empty();) {
    std::string_view path = take_until(lines, '\n');  // "id:controllers:path"
    take_until(path, ':');
    const std::string_view controllers = take_until(path, ':');
    if (!controllers.empty() && !lists(controllers, controller)) continue;
    for (Cgroup group{root, controllers.empty() ? "" : controller, path};;) {
      visit(group);
      const size_t slash = group.path.rfind('/');
      if (slash == std::string_view::npos) break;
      group.path = group.path.substr(0, slash);
    }
  }
}

// Rounded down, because one throttled thread stalls the whole team at its next barrier.
uint64_t whole_cpus(Number quota, Number period) {
  return quota && period.value_or(0) > 0 ? *quota / *period : UINT64_MAX;
}

uint64_t cpu_quota(const Cgroup& group) {
  if (!group.is_version_2()) {
    return whole_cpus(group.file("cpu.cfs_quota_us").number(),
                      group.file("cpu.cfs_period_us").number());
  }
  const KernelFile file = group.file("cpu.max");
  std::string_view text = file.text();
  const Number quota = leading_number(take_until(text, ' '));
  return whole_cpus(quota, leading_number(text));
}

constexpr size_t kCpus = 8192;  // The most that Linux can be built for.
using Cpus = std::bitset<kCpus>;

Cpus allowed_cpus() {
  std::array<cpu_set_t, kCpus / CPU_SETSIZE> mask{};
  Cpus allowed;
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) return allowed;
  for (size_t cpu = 0; cpu < kCpus; ++cpu) {
    allowed[cpu] = CPU_ISSET_S(cpu, sizeof(mask), mask.data());
  }
#ifdef _OPENMP
  // LLVM's OpenMP has places even if it binds nothing.
  if (omp_get_proc_bind() == omp_proc_bind_false) return allowed;
  // With OMP_PROC_BIND or OMP_PLACES, OpenMP has already bound this thread to its first place.
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::array<int, kCpus> cpus{};
    omp_get_place_proc_ids(place, cpus.data());
    for (const int cpu : std::span(cpus).first(omp_get_place_num_procs(place))) allowed[cpu] = true;
  }
#endif
  return allowed;
}

// Calls `visit(cpu, the number in its file)` for each of `cpus`.
template <class Visit>
void for_each_cpu(const char* root, Cpus cpus, const char* file, Visit visit) {
  for (size_t cpu = 0; cpu < kCpus; ++cpu) {
    if (!cpus[cpu]) continue;
    visit(cpu, KernelFile("%s/sys/devices/system/cpu/cpu%zu/%s", root, cpu, file).number());
  }
}

// The little cores are the slowest kind, if that has under two thirds of the fastest's capacity.
// Any kind between the two counts as big.
Cpus without_little_cores(const char* root, Cpus cpus) {
  uint64_t min = UINT64_MAX;
  uint64_t max = 0;
  for_each_cpu(root, cpus, "cpu_capacity", [&](size_t, Number capacity) {
    min = std::min(min, capacity.value_or(min));
    max = std::max(max, capacity.value_or(max));
  });
  if (min >= max / 3 * 2) return cpus;
  for_each_cpu(root, cpus, "cpu_capacity",
               [&](size_t cpu, Number capacity) { cpus[cpu] = capacity != min; });
  return cpus;
}

size_t count_cores(const char* root, const Cpus& cpus) {
  Cpus cores;  // Each is known by its first hardware thread.
  for_each_cpu(root, cpus, "topology/thread_siblings_list", [&](size_t cpu, Number first) {
    cores[static_cast<size_t>(std::min<uint64_t>(cpu, first.value_or(cpu)))] = true;
  });
  return cores.count();
}

uint64_t less_or_zero(uint64_t a, uint64_t b) { return a - std::min(a, b); }

uint64_t from_kibibytes(Number count) { return (Checked(count.value_or(0)) * 1024).value(); }

void narrow(Room& room, uint64_t bytes, const char* limit) {
  if (bytes < room.bytes) room = {bytes, limit};
}

struct MemoryFiles {
  const char* limit;
  const char* usage;
  std::array<const char*, 2> reclaimable;  // Keys in memory.stat.
};

constexpr MemoryFiles kVersion1 = {"memory.limit_in_bytes",
                                   "memory.usage_in_bytes",
                                   {"total_active_file ", "total_inactive_file "}};
constexpr MemoryFiles kVersion2 = {
    "memory.max", "memory.current", {"active_file ", "inactive_file "}};

void narrow_to_cgroup(Room& room, const Cgroup& group) {
  const MemoryFiles& files = group.is_version_2() ? kVersion2 : kVersion1;
  const uint64_t hard = group.file(files.limit).number().value_or(UINT64_MAX);
  // Above memory.high the kernel kills nothing, but slows the process to a crawl.
  const uint64_t high = group.file("memory.high").number().value_or(UINT64_MAX);
  const uint64_t limit = std::min(hard, high);
  // Version 1 writes "no limit" as the last whole page below 2^63.
  if (limit > uint64_t{1} << 62) return;
  uint64_t used = group.file(files.usage).number().value_or(0);
  const KernelFile statistics = group.file("memory.stat");
  for (const char* key : files.reclaimable) {
    used = less_or_zero(used, statistics.field(key).value_or(0));
  }
  narrow(room, less_or_zero(limit, used),
         high < hard ? "the cgroup's memory.high" : "the cgroup's memory limit");
}

Room resident_room(const char* root) {
  Room room;
  if (const Number available = KernelFile("%s/proc/meminfo", root).field("MemAvailable:")) {
    narrow(room, from_kibibytes(available), "the free memory");
  }
  for_each_cgroup(root, "memory", [&](const Cgroup& group) { narrow_to_cgroup(room, group); });
  return room;
}

Room address_room(const char* root) {
  const KernelFile status("%s/proc/self/status", root);
  Room room;
  const auto narrow_to_rlimit = [&](auto resource, const char* usage_key, const char* name) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return;
    narrow(room, less_or_zero(limit.rlim_cur, from_kibibytes(status.field(usage_key))), name);
  };
  narrow_to_rlimit(RLIMIT_AS, "VmSize:", "ulimit -v");
  narrow_to_rlimit(RLIMIT_DATA, "VmData:", "ulimit -d");
  return room;
}

}  // namespace

size_t default_threads(const char* root) {
  uint64_t threads = count_cores(root, without_little_cores(root, allowed_cpus()));
  for_each_cgroup(root, "cpu",
                  [&](const Cgroup& group) { threads = std::min(threads, cpu_quota(group)); });
  return static_cast<size_t>(std::clamp<uint64_t>(threads, 1, max_threads()));
}

MemoryRoom memory_room(const char* root) { return {resident_room(root), address_room(root)}; }

}  // namespace shears
