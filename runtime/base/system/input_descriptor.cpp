#include "runtime/base/system/input_descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace shears {

InputDescriptor::~InputDescriptor() {
  if (descriptor_ >= 0) close(descriptor_);
}

Status InputDescriptor::open(const char* path) {
  descriptor_ = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  return descriptor_ < 0 ? fail_with(errno) : Status();
}

std::optional<uint64_t> InputDescriptor::size() const {
  struct stat info {};
  if (fstat(descriptor_, &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return static_cast<uint64_t>(info.st_size);
}

Result<size_t> InputDescriptor::read_at(uint64_t offset, std::span<std::byte> bytes) const {
  while (true) {
    const ssize_t size = pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (size >= 0) return static_cast<size_t>(size);
    if (errno != EINTR) return fail_with(errno);
  }
}

}  // namespace shears
