#include "tools/support/hub/child_process.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <new>
#include <utility>

#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

// The child's report is one of these, and then its result or its error's message.
constexpr char kReturned = 'r';
constexpr char kFailed = 'f';
constexpr char kInterrupted = 'i';

std::string report_of(const std::function<std::string()>& work) {
  try {
    return kReturned + work();
  } catch (const Interrupted&) {
    return {kInterrupted};
  } catch (const std::bad_alloc&) {
    return kFailed + std::string("out of memory");
  } catch (const std::exception& error) {
    return kFailed + std::string(error.what());
  }
}

[[noreturn]] void be_child(pid_t parent, int report, const std::function<std::string()>& work) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent) dprintf(report, "%s", report_of(work).c_str());
  _exit(0);
}

std::string await_report(pid_t child, int descriptor) {
  constexpr int kPollMilliseconds = 50;
  std::string report;
  std::array<char, 4096> piece{};
  for (bool told = false;;) {
    // Ctrl-C reaches the child too, and a second SIGINT would end it before it has tidied up.
    if (interrupted() && !std::exchange(told, true)) kill(child, SIGTERM);
    pollfd waiting{descriptor, POLLIN, 0};
    if (poll(&waiting, 1, kPollMilliseconds) <= 0) continue;
    const ssize_t count = read(descriptor, piece.data(), piece.size());
    if (count <= 0) return report;
    report.append(piece.data(), count);
  }
}

}  // namespace

std::string run_in_child(const std::function<std::string()>& work) {
  const pid_t parent = getpid();
  std::array<int, 2> ends{};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) throw Failure(std::string("cannot start a process: ") + std::strerror(errno));
  if (child == 0) be_child(parent, ends[1], work);

  close(ends[1]);
  const std::string report = await_report(child, ends[0]);
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);

  if (report.starts_with(kReturned)) return report.substr(1);
  if (report.starts_with(kInterrupted) || interrupted()) throw Interrupted();
  if (report.starts_with(kFailed)) throw Failure(report.substr(1));
  throw Failure(std::string("the process that was getting the model ended early") +
                (WIFSIGNALED(status) ? std::string(": ") + strsignal(WTERMSIG(status)) : ""));
}

}  // namespace shears
