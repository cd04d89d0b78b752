// A file that takes its name only once it is whole and on the disk. Nothing allocates.
#pragma once

#include <sys/types.h>

#include <array>
#include <climits>
#include <cstddef>
#include <span>

#include "runtime/base/status.h"

namespace shears {

// It is written beside its own name, as NAME.0.part or with the next number that no other writer
// holds, and removed unless commit() succeeds. What a killed writer left is used again. No error
// repeats the path.
class NewFile {
 public:
  NewFile() = default;
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  Status open(const char* path, mode_t permissions);
  // A failure is kept: later writes do nothing, and status() and sync() give it.
  void write(std::span<const std::byte> bytes);
  const Status& status() const { return status_; }
  // Puts all that was written on the disk, where it can be read by temporary_path().
  Status sync();
  const char* temporary_path() const { return temporary_.data(); }
  // Replaces any file of its name. Call sync() first.
  Status commit();

 private:
  Status find_target(const char* path);
  void flush();

  int descriptor_ = -1;
  Status status_;
  std::array<char, PATH_MAX> path_{};
  std::array<char, PATH_MAX + sizeof(".00.part")> temporary_{};  // Empty unless it is ours.
  std::array<std::byte, 1 << 14> buffer_;
  size_t used_ = 0;
};

}  // namespace shears
