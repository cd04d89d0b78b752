#include "runtime/base/status.h"

#include <cinttypes>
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

SizeText::SizeText(uint64_t bytes) {
  if (bytes < 1024) {
    std::snprintf(text_.data(), text_.size(), "%" PRIu64 " B", bytes);
    return;
  }
  double value = static_cast<double>(bytes) / 1024;
  const char* unit = "KMGTPE";
  while (value >= 1024) {
    ++unit;
    value /= 1024;
  }
  std::snprintf(text_.data(), text_.size(), "%.1f %ciB", value, *unit);
}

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
