// Asking for memory before it is needed. Addresses may lie beyond their arrays.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shears {

inline constexpr size_t kCacheLine = 64;
inline constexpr size_t kSmallPage = 4096;

// Where the lines should go, and for what.
enum class Fetch { to_read_soon, to_read_later, to_write };

// Asks for the lines of `Bytes` bytes, from `distance` beyond `start`.
template <Fetch How, size_t Bytes>
[[gnu::always_inline]] inline void prefetch(const void* start, size_t distance = 0) {
  asm volatile("");  // GCC drops calls of a function whose only effect is to prefetch.
  const uintptr_t first = reinterpret_cast<uintptr_t>(start) + distance;
#pragma GCC unroll 32
  for (size_t offset = 0; offset < Bytes; offset += kCacheLine) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(first + offset), How == Fetch::to_write,
                       How == Fetch::to_read_later ? 2 : 3);
  }
}

// One core can wait for too few lines at once to fill the memory bus. The hardware's own prefetcher
// adds more, but starts anew on each small page. So a reader of memory in order calls this and
// wake_prefetcher for each stretch of Bytes that it reads.
template <size_t Bytes>
[[gnu::always_inline]] inline void prefetch_next_page(const void* start) {
  prefetch<Fetch::to_read_soon, Bytes>(start, kSmallPage);
}

// Starts the hardware's prefetcher on the page after the next, by asking for its first quarter.
// AMD's cores wait for enough lines by themselves, and are only slowed by this.
template <size_t Bytes>
[[gnu::always_inline]] inline void wake_prefetcher(const void* start) {
#ifdef __x86_64__
  if (__builtin_cpu_is("amd")) return;
#endif
  const size_t within = reinterpret_cast<uintptr_t>(start) % kSmallPage;
  prefetch<Fetch::to_read_later, Bytes / 4>(start, 2 * kSmallPage - within + within / 4);
}

}  // namespace shears
