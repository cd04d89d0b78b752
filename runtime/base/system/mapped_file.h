// A file mapped read-only, whose pages can be given back once they have been copied.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/status.h"

namespace shears {

// The pages of a MappedFile, wherever that has moved.
struct MappedPages {
  // Takes the pages of `part` out of resident memory. They are read again if they are used.
  void release(std::span<const std::byte> part) const;

  std::span<const std::byte> all;
};

class MappedFile {
 public:
  // The error does not repeat `path`. An empty file opens, with no bytes.
  static Result<MappedFile> open(const char* path);
  // The `size` bytes from any `offset`, or all the rest if it is zero.
  static Result<MappedFile> map(int descriptor, uint64_t offset = 0, uint64_t size = 0);
  // Moves whole files side by side, each to the start of a page, and says in `places` where.
  static Result<MappedFile> join(std::span<MappedFile> parts,
                                 std::span<std::span<const std::byte>> places);

  MappedFile() = default;
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&& other) noexcept;
  ~MappedFile();

  // They stay at one address when the object moves.
  std::span<const std::byte> bytes() const { return pages_.subspan(lead_); }

  MappedPages pages() const { return {pages_}; }
  void release(std::span<const std::byte> part) const { pages().release(part); }

 private:
  std::span<const std::byte> pages_;
  size_t lead_ = 0;  // The bytes of the first page that lie before the offset.
};

}  // namespace shears
