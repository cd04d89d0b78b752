#include "tools/cli/slash_commands.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "tools/support/files/characters.h"
#include "tools/support/program/console.h"

namespace shears {
namespace {

constexpr const char* kHelp =
    R"(/read FILE [QUESTION]  Read a file of any length. A question steers what is kept of it
/pin TEXT              Add a fact that is never evicted
/clear                 Forget all but the system prompt and the pins
/save [FILE]           Save the conversation. The default is the file of --prompt-cache
/load [FILE]           Go on from a saved one
/stats                 Show tokens, speed and memory
/help                  Show this
/exit                  Leave, as Ctrl-D does. Ctrl-C stops a reply
A message of several lines can be pasted, or put between """ and """.
)";

// Takes one word off the front of `text`, with a shell's quotes, escaped spaces and tilde.
std::string take_path(std::string_view& text) {
  std::string path;
  const char* home = std::getenv("HOME");
  if (text.starts_with("~/") && home != nullptr) {
    path = home;
    text.remove_prefix(1);
  }
  const char quote = text.starts_with('"') || text.starts_with('\'') ? text[0] : '\0';
  size_t at = quote == '\0' ? 0 : 1;
  for (; at < text.size(); ++at) {
    const bool is_space = kAsciiSpaces.find(text[at]) != std::string_view::npos;
    if (quote != '\0' ? text[at] == quote : is_space) break;
    if (quote == '\0' && text.substr(at).starts_with("\\ ")) ++at;
    path += text[at];
  }
  text = trimmed(text.substr(std::min(at + 1, text.size())));
  return path;
}

std::string only_path(std::string_view text, const std::string& fallback) {
  std::string path = text.empty() ? fallback : take_path(text);
  if (path.empty() || !text.empty())
    throw Failure("give one file, in quotes if its name has spaces");
  return path;
}

void read_file(std::string_view text, Dialogue& dialogue) {
  const std::string path = take_path(text);
  if (path.empty() || path == "-") throw Failure("give a file: /read FILE [QUESTION]");
  if (!text.empty() && access(path.c_str(), F_OK) != 0) {
    throw Failure("there is no file " + path + "; put a name that has spaces in quotes");
  }
  dialogue.read(path, text);
}

// No file but a saved chat is replaced.
void save_as(const std::string& path, Dialogue& dialogue) {
  try {
    read_note_if_any(path, StateNote::Kind::chat);
  } catch (const Failure& failure) {
    throw Failure(failure.what() + std::string(". The file is not replaced"));
  }
  dialogue.save(path);
}

}  // namespace

bool is_slash_command(std::string_view message) {
  const std::string_view word = message.substr(0, message.find_first_of(kAsciiSpaces));
  const auto is_letter = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || letter == '?';
  };
  return word.size() > 1 && word[0] == '/' && std::ranges::all_of(word.substr(1), is_letter);
}

bool obey(std::string_view command, Dialogue& dialogue, const PromptCacheFlags& cache) {
  const std::string_view name = command.substr(0, command.find_first_of(kAsciiSpaces));
  std::string_view rest = trimmed(command.substr(name.size()));
  const bool leaves = name == "/exit" || name == "/quit" || name == "/bye";
  if ((leaves || name == "/clear") && !rest.empty()) {
    throw Failure(std::string(name) + " takes nothing after it");
  }
  if (leaves) return false;
  if (name == "/help" || name == "/?") {
    std::fputs(kHelp, stderr);
  } else if (name == "/stats") {
    dialogue.print_statistics();
  } else if (name == "/clear") {
    dialogue.clear();
    note("all but the system prompt and the pins is forgotten");
  } else if (name == "/pin") {
    if (rest.empty()) throw Failure("give the text: /pin TEXT");
    dialogue.pin(rest);
    note("pinned");
  } else if (name == "/read") {
    read_file(rest, dialogue);
  } else if (name == "/save") {
    save_as(only_path(rest, cache.saves() ? cache.path() : ""), dialogue);
    note("saved");
  } else if (name == "/load") {
    dialogue.load(only_path(rest, cache.given() ? cache.path() : ""));
    note("loaded");
  } else {
    throw Failure(std::string("there is no command ") + Printable(name).c_str() +
                  R"(; /help lists them, and text between """ and """ is never one)");
  }
  return true;
}

}  // namespace shears
