// Usage: write_chat TEMPLATE_FILE on|off ROLE MESSAGE...
#include <cstdio>

#include "tests/support/temp_folder.h"
#include "tests/support/written_chat.h"

int main(int argc, char** argv) try {
  using namespace shears;
  std::vector<Turn> messages;
  for (int i = 3; i + 1 < argc; i += 2) {
    const std::string role = argv[i];
    messages.push_back({role == "system" ? Speaker::system
                        : role == "user" ? Speaker::user
                                         : Speaker::assistant,
                        argv[i + 1]});
  }
  const ChatChoice choice{.reasoning = std::string(argv[2]) == "on"};
  std::fputs(written_chat(read_file(argv[1]), choice, messages).c_str(), stdout);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
