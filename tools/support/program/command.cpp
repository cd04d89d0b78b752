#include "tools/support/program/command.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <new>
#include <string>

#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

int report(const char* message, int exit_status) {
  std::fprintf(stderr, "error: %s\n", message);
  return exit_status;
}

// A file would take the number of a closed stream, and then its messages. What takes it here is
// open the wrong way, so the stream still fails.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

// The destructor of a JSON value allocates, and no exception can leave it.
[[noreturn]] void report_uncaught() {
  try {
    if (const std::exception_ptr thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    _exit(report("out of memory", 1));
  } catch (const std::exception& error) {
    report(error.what(), 1);
  }
  std::abort();
}

}  // namespace

void run_command(const Command& command, std::span<const char* const> arguments) {
  Flags flags;
  const Action action = command.declare(flags);
  try {
    if (flags.parse(command.name, command.description, arguments)) action();
  } catch (const UsageError& error) {
    throw UsageError(error.what() + ("\nSee: shears " + std::string(command.name) + " --help"));
  }
}

int exit_status_of(const Action& program) {
  occupy_closed_streams();
  std::set_terminate(report_uncaught);
  catch_signals();
  try {
    program();
  } catch (const Interrupted&) {
    return 130;
  } catch (const UsageError& error) {
    return report(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return report("out of memory", 1);
  } catch (const std::exception& error) {
    return report(error.what(), 1);
  }
  // A reader that has seen enough, such as head, is no failure.
  if ((std::fflush(stdout) != 0 || std::ferror(stdout) != 0) && errno != EPIPE) {
    std::fprintf(stderr, "error: cannot write the output: %s\n", std::strerror(errno));
    return 1;
  }
  return 0;
}

}  // namespace shears
