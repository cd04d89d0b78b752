// A file that is open for reading at any offset.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "runtime/base/status.h"

namespace shears {

// No error repeats the path.
class InputDescriptor {
 public:
  InputDescriptor() = default;
  InputDescriptor(const InputDescriptor&) = delete;
  InputDescriptor& operator=(const InputDescriptor&) = delete;
  ~InputDescriptor();

  // Call it once. It does not wait for the writer of a named pipe.
  Status open(const char* path);
  int get() const { return descriptor_; }

  // Nothing for a folder, a pipe or a device.
  std::optional<uint64_t> size() const;
  // Gives how many of the bytes it filled, which is 0 only at the end.
  Result<size_t> read_at(uint64_t offset, std::span<std::byte> bytes) const;

 private:
  int descriptor_ = -1;
};

}  // namespace shears
