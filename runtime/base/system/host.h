// What the machine and its containers let this process use: threads and memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shears {

// In both functions `root` is put before /proc and /sys, so that a test can stand in for them.
// A file that is missing or unreadable sets no limit.

// One thread for each physical core in the affinity mask but the little ones of big.LITTLE, within
// the cgroup's CPU quota. It is from 1 to max_threads().
size_t default_threads(const char* root = "");

// How many more bytes the process can take.
struct Room {
  uint64_t bytes = UINT64_MAX;    // UINT64_MAX if nothing limits it.
  const char* limit = "nothing";  // What sets it, to follow "limited by".
};

struct MemoryRoom {
  Room resident;       // Free memory and cgroup limits. Pages of files count as free.
  Room address_space;  // ulimit -v and -d.
};

MemoryRoom memory_room(const char* root = "");

}  // namespace shears
