// shears serve, as the shears program knows it. The server is a program of its own (tools/server),
// since its libraries would add 4.6 MiB to every other command.
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <memory>

#include "tools/cli/commands.h"
#include "tools/server/serve_flags.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

[[noreturn]] void become_server(std::span<const char* const> arguments) {
  const std::string server =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("shears-serve");
  std::vector<const char*> words{server.c_str()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  words.push_back(nullptr);
  execv(server.c_str(), const_cast<char* const*>(words.data()));
  throw Failure(
      "cannot start " + server + ": " + std::strerror(errno) +
      "\nTo build the server, run this in the source folder: cmake --build --preset release"
      "\nA build that is static, or made without http-parser, has no server.");
}

Action declare_serve(Flags& flags) {
  const auto given = std::make_shared<ServeFlags>();
  given->declare(flags);
  return [given, &flags] { become_server(flags.arguments()); };
}

}  // namespace

const Command kServeCommand = serve_command(declare_serve);

}  // namespace shears
