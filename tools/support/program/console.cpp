#include "tools/support/program/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>

#include "tools/support/program/watcher.h"

namespace shears {
namespace {

constexpr const char* kEraseLine = "\r\x1b[K";

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

[[gnu::format(printf, 3, 0)]] void print_line(Notice kind, const char* label, const char* format,
                                              va_list arguments) {
  if (Watcher* watcher = Watcher::of_this_thread()) {
    std::array<char, 1024> line{};
    std::vsnprintf(line.data(), line.size(), format, arguments);
    return watcher->hear(kind, line.data());
  }
  std::fprintf(stderr, "%s%s", isatty(STDERR_FILENO) != 0 ? kEraseLine : "", label);
  std::vfprintf(stderr, format, arguments);
  std::fputc('\n', stderr);
}

// An empty line erases the last.
void draw(const char* line) {
  if (Watcher* watcher = Watcher::of_this_thread()) return watcher->hear(Notice::progress, line);
  // A line that wrapped could not be redrawn.
  std::fprintf(stderr, "%s%.*s", kEraseLine, terminal_columns() - 1, line);
}

}  // namespace

void warn(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print_line(Notice::warning, "warning: ", format, arguments);
  va_end(arguments);
}

void note(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print_line(Notice::note, "note: ", format, arguments);
  va_end(arguments);
}

void announce(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print_line(Notice::note, "", format, arguments);
  va_end(arguments);
}

Progress::Progress()
    : is_seen_(Watcher::of_this_thread() != nullptr || isatty(STDERR_FILENO) != 0) {}

void Progress::show(uint64_t done, uint64_t total, const char* format, ...) {
  if (!is_seen_ || watch_.seconds() < next_draw_seconds_) return;
  next_draw_seconds_ = watch_.seconds() + 0.1;

  std::array<char, 256> line{};
  int used = 0;
  if (total > 0) {
    constexpr int kBarColumns = 20;
    const double share = std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
    used = std::snprintf(line.data(), line.size(), "[%-*.*s] %3d%% ", kBarColumns,
                         static_cast<int>(share * kBarColumns), "####################",
                         static_cast<int>(share * 100));
  }
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(&line[used], line.size() - used, format, arguments);
  va_end(arguments);
  draw(line.data());
  drawn_ = true;
}

void Progress::erase() {
  if (drawn_) draw("");
  drawn_ = false;
}

}  // namespace shears
