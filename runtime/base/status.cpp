#include "runtime/base/status.h"

#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace shears {

Status fail(Code code, const char* format, ...) {
  Status status;
  status.code_ = code;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(status.message_.data(), status.message_.size(), format, arguments);
  va_end(arguments);
  return status;
}

Status fail_with(int error) { return fail(Code::io, "%s", std::strerror(error)); }

Printable::Printable(std::string_view text) {
  constexpr size_t kReserve = sizeof("\\xff...");
  size_t used = 0;
  for (const char c : text) {
    if (used + kReserve > text_.size()) {
      std::memcpy(&text_[used], "...", sizeof("..."));
      return;
    }
    const auto byte = static_cast<unsigned char>(c);
    if (byte >= ' ' && byte <= '~') {
      text_[used++] = c;
    } else {
      used += std::snprintf(&text_[used], kReserve, "\\x%02x", byte);
    }
  }
}

}  // namespace shears
