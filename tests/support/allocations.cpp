// Linked into a test, or preloaded into a program. With $SHEARS_REPORT_ALLOCATIONS set, it prints
// the count at exit. It forwards to glibc's allocator, so it cannot be used beside a sanitizer's.
#undef _FILE_OFFSET_BITS  // It would turn mmap into a second mmap64.

#include "tests/support/allocations.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace {

std::atomic<size_t> calls = 0;

void* counted(void* result) {
  ++calls;
  return result;
}

[[gnu::destructor]] void report() {
  if (std::getenv("SHEARS_REPORT_ALLOCATIONS") == nullptr) return;
  std::fprintf(stderr, "allocations: %zu\n", calls.load());
}

}  // namespace

size_t shears::allocation_count() { return calls; }

// NOLINTBEGIN(bugprone-reserved-identifier,readability-*,performance-no-int-to-ptr): glibc's names
extern "C" {

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void* __libc_valloc(size_t);
void* __libc_pvalloc(size_t);

void* malloc(size_t size) noexcept { return counted(__libc_malloc(size)); }
void* calloc(size_t count, size_t size) noexcept { return counted(__libc_calloc(count, size)); }
void* realloc(void* old, size_t size) noexcept { return counted(__libc_realloc(old, size)); }
void* memalign(size_t align, size_t size) noexcept { return counted(__libc_memalign(align, size)); }
void* aligned_alloc(size_t align, size_t size) noexcept { return memalign(align, size); }
void* valloc(size_t size) noexcept { return counted(__libc_valloc(size)); }
void* pvalloc(size_t size) noexcept { return counted(__libc_pvalloc(size)); }

int posix_memalign(void** result, size_t align, size_t size) noexcept {
  *result = memalign(align, size);
  return *result == nullptr ? ENOMEM : 0;
}

void* mmap64(void* start, size_t size, int access, int flags, int file, off64_t offset) noexcept {
#ifdef SYS_mmap2
  const long result = syscall(SYS_mmap2, start, size, access, flags, file, long(offset / 4096));
#else
  const long result = syscall(SYS_mmap, start, size, access, flags, file, offset);
#endif
  return counted(reinterpret_cast<void*>(result));
}

void* mmap(void* start, size_t size, int access, int flags, int file, off_t offset) noexcept {
  return mmap64(start, size, access, flags, file, offset);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-*,performance-no-int-to-ptr)
