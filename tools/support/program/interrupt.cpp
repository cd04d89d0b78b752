#include "tools/support/program/interrupt.h"

#include <atomic>
#include <csignal>
#include <thread>

#include "runtime/base/stopwatch.h"
#include "tools/support/program/watcher.h"

namespace shears {
namespace {

std::atomic<bool> ctrl_c = false;
std::atomic<bool> terminated = false;

void catch_signal(int signal, unsigned flags) {
  struct sigaction action {};
  action.sa_handler = [](int caught) { (caught == SIGINT ? ctrl_c : terminated) = true; };
  action.sa_flags = static_cast<int>(flags);
  sigaction(signal, &action, nullptr);
}

}  // namespace

void catch_signals() {
  catch_signal(SIGINT, SA_RESETHAND);
  catch_signal(SIGTERM, SA_RESETHAND);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

// A terminal and its shell may each send a hangup, and timeout sends SIGTERM twice.
void catch_repeated_signals() {
  catch_signal(SIGINT, 0);
  catch_signal(SIGTERM, 0);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) catch_signal(SIGHUP, 0);
}

bool interrupted() {
  const Watcher* watcher = Watcher::of_this_thread();
  return ctrl_c || terminated || (watcher != nullptr && watcher->is_cancelled());
}

bool was_terminated() { return terminated; }

void pause_for(double seconds) {
  for (const Stopwatch watch; watch.seconds() < seconds;) {
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

bool forgive_ctrl_c() {
  ctrl_c = false;
  return !terminated;
}

}  // namespace shears
