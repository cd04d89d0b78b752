// A wait that Ctrl-C cuts short.
#pragma once

#include <chrono>
#include <thread>

#include "tools/support/program/console.h"
#include "tools/support/program/interrupt.h"

namespace shears {

inline void pause_for(double seconds) {
  for (const Stopwatch watch; watch.seconds() < seconds;) {
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace shears
