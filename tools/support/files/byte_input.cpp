#include "tools/support/files/byte_input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "runtime/text/utf8.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

// A descriptor of our own, which can be closed either way.
int open_for_reading(const std::string& path) {
  return path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY);
}

[[noreturn]] void throw_errno(const std::string& name) {
  const char* reason = errno == EISDIR ? "this is a folder, not a file" : std::strerror(errno);
  throw_if_interrupted();
  throw Failure(name + ": " + reason);
}

}  // namespace

ByteInput::ByteInput(const std::string& path)
    : name_(path == "-" ? "standard input" : path), descriptor_(open_for_reading(path)) {
  if (descriptor_ < 0) throw_errno(name_);
  struct stat info {};
  if (fstat(descriptor_, &info) == 0 && S_ISREG(info.st_mode)) total_bytes_ = info.st_size;
}

ByteInput::~ByteInput() { close(descriptor_); }

bool ByteInput::ready(size_t min, int milliseconds) {
  while (end_ - begin_ < min && !ended_) {
    if (!poll_for(milliseconds)) return false;
    read_once();
  }
  return true;
}

std::string_view ByteInput::peek_character() {
  for (size_t size = 1;; ++size) {
    const std::string_view bytes = peek(size);
    if (bytes.size() < size || read_utf8(bytes).form != Utf8Char::Form::cut) return bytes;
  }
}

bool ByteInput::starts_with(std::string_view bytes, int milliseconds) {
  for (size_t size = 1; size <= bytes.size(); ++size) {
    if (!ready(size, milliseconds) || !peek(size).starts_with(bytes.substr(0, size))) return false;
  }
  return true;
}

void ByteInput::fill(size_t min) {
  while (!ready(min, -1)) continue;
}

bool ByteInput::poll_for(int milliseconds) const {
  throw_if_interrupted();
  pollfd request{.fd = descriptor_, .events = POLLIN, .revents = 0};
  const bool readable = poll(&request, 1, milliseconds) > 0;
  throw_if_interrupted();
  return readable;
}

// A parent may hand us a pipe that does not block.
void ByteInput::read_once() {
  end_ -= begin_;
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_);
  begin_ = 0;
  const ssize_t size = read(descriptor_, buffer_.data() + end_, buffer_.size() - end_);
  if (size >= 0) {
    end_ += size;
    ended_ = size == 0;
  } else if (errno != EAGAIN && errno != EINTR) {
    throw_errno(name_);
  }
}

}  // namespace shears
