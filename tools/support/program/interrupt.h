// Ctrl-C and SIGTERM as a flag that long loops poll, so that they can clean up.
#pragma once

#include <exception>

namespace shears {

// The user asked to stop: exit status 130.
struct Interrupted : std::exception {};

// After this the first signal only sets the flag, and makes a blocked read fail with EINTR. A
// second one ends the process. Writing to a closed pipe fails with EPIPE.
void catch_signals();

// For a command that has something to save: a second signal too only sets the flag. So does SIGHUP,
// which a terminal that closes sends, unless it is being ignored.
void catch_repeated_signals();

// A Watcher that is cancelled counts as a signal.
bool interrupted();
// Whether by another signal than Ctrl-C.
bool was_terminated();
// If the signal was Ctrl-C, makes it as if none had come. Returns whether no signal is left.
bool forgive_ctrl_c();

// Sleeps, unless a signal comes, for which it throws Interrupted.
void pause_for(double seconds);

inline void throw_if_interrupted() {
  if (interrupted()) throw Interrupted();
}

}  // namespace shears
