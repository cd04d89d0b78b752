#include "tools/cli/command.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <new>
#include <string>

#include "tools/cli/failure.h"
#include "tools/cli/interrupt.h"

namespace shears {
namespace {

int report(const char* message, int exit_status) {
  std::fprintf(stderr, "error: %s\n", message);
  return exit_status;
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
