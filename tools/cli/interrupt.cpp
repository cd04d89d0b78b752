#include "tools/cli/interrupt.h"

#include <atomic>
#include <csignal>

namespace shears {
namespace {

std::atomic<bool> ctrl_c = false;
std::atomic<bool> terminated = false;

void catch_once(int signal) {
  struct sigaction action {};
  action.sa_handler = [](int caught) { (caught == SIGINT ? ctrl_c : terminated) = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  sigaction(signal, &action, nullptr);
}

}  // namespace

void catch_signals() {
  catch_once(SIGINT);
  catch_once(SIGTERM);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

// A terminal and its shell may each send one, and the second must not end the process.
void catch_hangup() {
  struct sigaction action {};
  if (sigaction(SIGHUP, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) return;
  action.sa_handler = [](int) { terminated = true; };
  sigaction(SIGHUP, &action, nullptr);
}

bool interrupted() { return ctrl_c || terminated; }

bool was_terminated() { return terminated; }

bool forgive_ctrl_c() {
  if (ctrl_c.exchange(false)) catch_once(SIGINT);
  return !terminated;
}

}  // namespace shears
