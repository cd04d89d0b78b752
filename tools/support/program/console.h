// What people read on standard error: warnings and progress. None of it allocates.
// A Watcher gets it instead.
#pragma once

#include <cstdint>

#include "runtime/base/status.h"
#include "runtime/base/stopwatch.h"

namespace shears {

[[gnu::format(printf, 1, 2)]] void warn(const char* format, ...);
[[gnu::format(printf, 1, 2)]] void note(const char* format, ...);
// With no label, for what the program is about to do.
[[gnu::format(printf, 1, 2)]] void announce(const char* format, ...);

// One line that is redrawn in place and erased at the end. It appears only on a terminal, and only
// once the work has taken long enough to wonder about.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  // Shows the formatted text, after a bar if `total` is known (not zero).
  [[gnu::format(printf, 4, 5)]] void show(uint64_t done, uint64_t total, const char* format, ...);
  void erase();

 private:
  Stopwatch watch_;
  double next_draw_seconds_ = 0.3;
  bool is_seen_;
  bool drawn_ = false;
};

}  // namespace shears
