// Memory as the system sees it: taking a block of pages, and making pages resident.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/status.h"

namespace shears {

inline constexpr size_t kHugePageBytes = 2 << 20;
size_t page_bytes();

// Each makes the pages resident, and leaves their contents as they are.
void touch_for_reading(std::span<const std::byte> bytes);
void touch_for_writing(std::span<std::byte> bytes);

// Keeps the pages from being swapped out or dropped.
Status lock_pages(std::span<const std::byte> bytes);

// The same, for as long as it lasts.
class PageLock {
 public:
  PageLock() = default;
  PageLock(PageLock&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  PageLock& operator=(PageLock&&) = delete;
  ~PageLock();

  // Call it once.
  Status hold(std::span<const std::byte> bytes);

 private:
  std::span<const std::byte> bytes_;
};

// Pages from the system, huge ones where it has them, for a caller who brings no block.
class Block {
 public:
  static Result<Block> take(uint64_t bytes);

  Block(Block&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Block& operator=(Block&&) = delete;
  ~Block();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  explicit Block(std::span<std::byte> bytes) : bytes_(bytes) {}

  std::span<std::byte> bytes_;
};

}  // namespace shears
