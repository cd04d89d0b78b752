// A command of the program, and how its outcome becomes an exit status.
#pragma once

#include <functional>
#include <span>

#include "tools/support/program/flags.h"

namespace shears {

// What a command does once its flags are set. It ends early by throwing
// (tools/support/program/failure.h).
using Action = std::function<void()>;

struct Command {
  const char* name;
  const char* summary;      // One line, for the list of commands.
  const char* description;  // Paragraphs and examples, for the command's own help.
  Action (*declare)(Flags& flags);
};

void run_command(const Command& command, std::span<const char* const> arguments);

// Runs all that a program does, and prints its failure, if any.
int exit_status_of(const Action& program);

}  // namespace shears
