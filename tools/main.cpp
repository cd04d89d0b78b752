// The shears program: finds the command, and runs it.
#include <cstdio>
#include <initializer_list>
#include <span>
#include <string>

#include "tools/cli/commands.h"
#include "tools/lab/commands.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

const std::initializer_list<const Command*> kCommands = {
    &kRunCommand,     &kChatCommand,     &kServeCommand,      &kPlanCommand,      &kPullCommand,
    &kListCommand,    &kRmCommand,       &kConvertCommand,    &kInspectCommand,   &kTokenizeCommand,
    &kSchemaCommand,  &kTemplateCommand, &kPerplexityCommand, &kCalibrateCommand, &kEvalCommand,
    &kAnalyzeCommand, &kBenchCommand};

void print_overview(std::FILE* out) {
  std::fputs(
      "Shears runs language models on the CPU, in memory that is fixed before it starts.\n\n"
      "Usage: shears COMMAND [options]\n\n",
      out);
  for (const Command* command : kCommands) {
    std::fprintf(out, "  %-12s%s\n", command->name, command->summary);
  }
  std::fputs(
      "\n"
      "Try: shears run -p \"Why is the sky blue?\"\n"
      "For a command's options: shears COMMAND --help\n",
      out);
}

void dispatch(std::span<char*> words) {
  const std::string name = words[0];
  if (name == "--help" || name == "-h" || name == "help") return print_overview(stdout);
  if (name == "--version") return static_cast<void>(std::puts("shears " SHEARS_VERSION));
  for (const Command* command : kCommands) {
    if (name == command->name) return run_command(*command, words.subspan(1));
  }
  throw UsageError(std::string("there is no command '") + Printable(name).c_str() +
                   "'\nSee: shears --help");
}

}  // namespace
}  // namespace shears

int main(int argc, char** argv) {
  using namespace shears;
  if (argc < 2) {
    print_overview(stderr);
    return 2;
  }
  return exit_status_of([&] { dispatch({argv + 1, argv + argc}); });
}
