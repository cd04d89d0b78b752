#include "runtime/base/system/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstring>

#include "runtime/base/arena.h"

namespace shears {
namespace {

template <class Byte, class Visit>
void for_each_page(std::span<Byte> bytes, Visit visit) {
  const size_t page = page_bytes();
  for (size_t i = 0; i < bytes.size(); i += page) visit(bytes[i]);
  if (!bytes.empty()) visit(bytes.back());
}

}  // namespace

size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

void touch_for_reading(std::span<const std::byte> bytes) {
  for_each_page(bytes, [](const volatile std::byte& byte) -> std::byte { return byte; });
}

void touch_for_writing(std::span<std::byte> bytes) {
  // A plain read would first fault in a page of zeros, only to replace it. Clang drops an atomic
  // operation if it can see that it changes nothing.
  const volatile unsigned char zero = 0;
  // The byte may lie in one of an arena's gaps.
  for_each_page(
      bytes, [&](std::byte & byte) __attribute__((no_sanitize_address)) {
        __atomic_fetch_or(reinterpret_cast<unsigned char*>(&byte), zero, __ATOMIC_RELAXED);
      });
}

Status lock_pages(std::span<const std::byte> bytes) {
  if (bytes.empty() || mlock(bytes.data(), bytes.size()) == 0) return {};
  return fail(Code::out_of_memory, "cannot lock %zu bytes in memory: %s; see ulimit -l",
              bytes.size(), std::strerror(errno));
}

Status PageLock::hold(std::span<const std::byte> bytes) {
  SHEARS_TRY(lock_pages(bytes));
  bytes_ = bytes;
  return {};
}

PageLock::~PageLock() {
  if (!bytes_.empty()) munlock(bytes_.data(), bytes_.size());
}

Result<Block> Block::take(uint64_t bytes) {
  errno = ENOMEM;
  void* start = bytes > PTRDIFF_MAX
                    ? MAP_FAILED
                    : mmap(nullptr, static_cast<size_t>(bytes), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    return fail(Code::out_of_memory, "the system refused a block of %" PRIu64 " bytes: %s", bytes,
                std::strerror(errno));
  }
  const auto size = static_cast<size_t>(bytes);
  madvise(start, size, MADV_HUGEPAGE);  // Only advice: small pages work, with more TLB misses.
  return Block({static_cast<std::byte*>(start), size});
}

Block::~Block() {
  if (bytes_.empty()) return;
  static_cast<void>(GapGuard(bytes_));  // The next mapping here must not inherit an arena's gaps.
  munmap(bytes_.data(), bytes_.size());
}

}  // namespace shears
