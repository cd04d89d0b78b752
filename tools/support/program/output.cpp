#include "tools/support/program/output.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {

Output::Output() : on_terminal_(isatty(STDOUT_FILENO) != 0) {}

void Output::put(std::string_view bytes) {
  for (const char byte : bytes) {
    if (used_ == buffer_.size()) flush();
    buffer_[used_++] = byte;
  }
}

void Output::print(const char* format, ...) {
  std::array<char, 512> text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  put(text.data());
}

void Output::put_characters(std::string_view text, bool json) {
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const bool layout = byte == '\n' || byte == '\t';
    const bool upper_control = byte == 0xc2 && static_cast<unsigned char>(text[i + 1]) < 0xa0;
    if (json && (byte == '"' || byte == '\\' || byte == '\n')) {
      put("\\");
      put(byte == '\n' ? "n" : text.substr(i, 1));
    } else if (byte < ' ' && (json || (on_terminal_ && !layout))) {
      print("\\u%04x", byte);
    } else if (upper_control && on_terminal_) {
      print("\\u%04x", static_cast<unsigned char>(text[++i]));
    } else {
      put(text.substr(i, 1));
    }
  }
}

void Output::flush() {
  for (size_t done = 0; done < used_ && !closed_;) {
    const ssize_t written = ::write(STDOUT_FILENO, &buffer_[done], used_ - done);
    if (written >= 0) {
      done += static_cast<size_t>(written);
    } else if (errno == EPIPE || ((errno == EINTR || errno == EAGAIN) && interrupted())) {
      closed_ = true;
    } else if (errno == EAGAIN) {
      pollfd room{STDOUT_FILENO, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      throw Failure(std::string("cannot write the output: ") + std::strerror(errno));
    }
  }
  used_ = 0;
}

}  // namespace shears
