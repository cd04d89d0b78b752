// shears chat: a conversation without end, in a terminal or from a pipe.
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "tools/cli/commands.h"
#include "tools/cli/dialogue.h"
#include "tools/cli/message_input.h"
#include "tools/support/engine/engine_flags.h"
#include "tools/support/files/characters.h"
#include "tools/support/files/line_input.h"
#include "tools/support/program/console.h"
#include "tools/support/program/interrupt.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

// A line, a message and the editor's copies of them.
constexpr uint64_t kBufferBytes = 4 * limits::kLineBytes;

struct ChatFlags {
  RequestFlags request;
  PromptCacheFlags cache;
  size_t save_seconds = 600;
  EngineFlags engine;
};

// ---- Commands within a chat

constexpr const char* kHelp =
    R"(/read FILE... [QUESTION]  Read files of any length. The KV cache keeps what QUESTION needs
/retry                    Generate a new reply to the last message
/undo                     Take back the last message or /read, and its reply
/history [N]              Show the chat, or its last N messages with their replies
/recalled                 Show the earlier passages that were recalled for the last message
/pin TEXT                 Add a fact that is never evicted from the KV cache
/clear                    Forget everything except the system prompt and the pinned facts
/save [FILE]              Save the conversation. The default FILE is that of --prompt-cache
/load [FILE]              Continue a saved conversation
/stats                    Show the token counts, the speed and the memory use
/help                     Show this list of commands
/exit                     Exit, as Ctrl-D does. Ctrl-C only stops a reply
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

// With a folder, or with an ending such as .txt.
bool looks_like_path(std::string_view word) {
  const std::string_view ending = word.substr(std::min(word.rfind('.'), word.size()));
  const auto is_plain = [](char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); };
  const bool has_ending = ending.size() >= 2 && ending.size() < word.size() && ending[1] > '9' &&
                          std::ranges::all_of(ending.substr(1), is_plain);
  return has_ending || word.starts_with('/') || word.starts_with("./") || word.starts_with("../");
}

// The question starts with the first word that names no file.
void read_files(std::string_view text, Dialogue& dialogue) {
  std::vector<std::string> paths = {take_path(text)};
  if (paths[0].empty() || paths[0] == "-") throw Failure("give a file: /read FILE... [QUESTION]");
  if (!text.empty() && access(paths[0].c_str(), F_OK) != 0) {
    throw Failure("there is no file " + paths[0] + "; put a name that has spaces in quotes");
  }
  for (std::string_view rest = text; !text.empty(); text = rest) {
    std::string word = take_path(rest);
    std::error_code missing;
    if (word != "-" && std::filesystem::is_regular_file(word, missing)) {
      paths.push_back(std::move(word));
      continue;
    }
    const bool is_quoted =
        text.size() > 1 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0];
    if (is_quoted && rest.empty()) return dialogue.read(paths, word);
    if (!looks_like_path(word)) break;
    throw Failure("there is no file " + word +
                  "; if that word starts the question, put the question in quotes");
  }
  dialogue.read(paths, text);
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

size_t count_in(std::string_view text) {
  try {
    return static_cast<size_t>(parse_integer(std::string(text), 1, INT32_MAX));
  } catch (const UsageError&) {
    throw Failure("give a number of messages, or nothing: /history [N]");
  }
}

// A slash and a word. A path such as /etc/hosts is none.
bool is_slash_command(std::string_view message) {
  const std::string_view word = message.substr(0, message.find_first_of(kAsciiSpaces));
  const auto is_letter = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || letter == '?';
  };
  return word.size() > 1 && word[0] == '/' && std::ranges::all_of(word.substr(1), is_letter);
}

// Returns false to leave.
bool run_slash_command(std::string_view command, Dialogue& dialogue,
                       const PromptCacheFlags& cache) {
  const std::string_view name = command.substr(0, command.find_first_of(kAsciiSpaces));
  std::string_view rest = trimmed(command.substr(name.size()));
  const bool leaves = name == "/exit" || name == "/quit" || name == "/bye";
  if ((leaves || name == "/clear" || name == "/retry" || name == "/undo" || name == "/recalled") &&
      !rest.empty()) {
    throw Failure(std::string(name) + " takes nothing after it");
  }
  if (leaves) return false;
  if (name == "/help" || name == "/?") {
    std::fputs(kHelp, stderr);
  } else if (name == "/stats") {
    dialogue.print_statistics();
  } else if (name == "/clear") {
    dialogue.clear();
    note("the chat is cleared, except for the system prompt and the pinned facts");
  } else if (name == "/pin") {
    if (rest.empty()) throw Failure("give the text: /pin TEXT");
    dialogue.pin(rest);
    note("pinned");
  } else if (name == "/read") {
    read_files(rest, dialogue);
  } else if (name == "/retry") {
    dialogue.retry();
  } else if (name == "/undo") {
    dialogue.undo();
    note("the last message is taken back");
  } else if (name == "/history") {
    dialogue.print_history(rest.empty() ? SIZE_MAX : count_in(rest));
  } else if (name == "/recalled") {
    dialogue.print_recalled();
  } else if (name == "/save") {
    save_as(only_path(rest, cache.saves() ? cache.path() : ""), dialogue);
    note("saved");
  } else if (name == "/load") {
    dialogue.load(only_path(rest, cache.given() ? cache.path() : ""));
    note("loaded");
  } else {
    throw Failure(
        std::string("there is no command ") + Printable(name).c_str() +
        R"(; /help lists the commands. To send it as a message, put it between """ and """)");
  }
  return true;
}

// ---- The loop

// Writes --prompt-cache, but only if the conversation has changed.
class Saver {
 public:
  Saver(const ChatFlags& given, Dialogue& dialogue)
      : given_(given), dialogue_(dialogue), saved_version_(dialogue.version()) {}

  void save() {
    if (!given_.cache.saves() || dialogue_.version() == saved_version_) return;
    since_ = {};
    dialogue_.save(given_.cache.path());
    saved_version_ = dialogue_.version();
  }

  // Returns whether it worked. A failure does not end the chat.
  bool try_to_save() {
    try {
      save();
      return true;
    } catch (const Failure& failure) {
      warn("%s", failure.what());
      return false;
    }
  }

  void save_if_due() {
    if (since_.seconds() >= static_cast<double>(given_.save_seconds)) try_to_save();
  }

 private:
  const ChatFlags& given_;
  Dialogue& dialogue_;
  uint64_t saved_version_;
  Stopwatch since_;
};

// Returns false to leave.
bool take_turn(MessageInput& input, Dialogue& dialogue, const PromptCacheFlags& cache) {
  const std::optional<TypedMessage> message = input.next();
  if (!message) return false;
  if (!message->is_quoted && is_slash_command(message->text)) {
    if (!run_slash_command(message->text, dialogue, cache)) return false;
  } else if (!Line{message->text, {}}.is_blank()) {
    dialogue.say(message->text);
  }
  return !dialogue.output_closed();
}

// Returns the number of messages and commands that failed.
size_t converse(MessageInput& input, Dialogue& dialogue, const PromptCacheFlags& cache,
                Saver& saver) {
  size_t failures = 0;
  for (bool goes_on = true; goes_on;) {
    saver.save_if_due();
    try {
      goes_on = take_turn(input, dialogue, cache);
    } catch (const Interrupted&) {
      goes_on = input.on_terminal() && forgive_ctrl_c();
      if (input.on_terminal()) std::fputc('\n', stderr);
    } catch (const InputFailure&) {
      saver.try_to_save();
      throw;
    } catch (const Failure& failure) {
      std::fprintf(stderr, "error: %s\n", failure.what());
      ++failures;
    }
  }
  return failures;
}

void converse_and_save(const ChatFlags& given, Dialogue& dialogue) {
  catch_repeated_signals();
  Saver saver(given, dialogue);
  MessageInput input([&] { saver.save_if_due(); });
  if (input.on_terminal()) std::fputs("/help lists the commands, and Ctrl-D leaves.\n", stderr);
  const size_t failures = converse(input, dialogue, given.cache, saver);
  if (input.on_terminal() && !interrupted() && !saver.try_to_save()) {
    note("use /save FILE to save the chat somewhere else, and then exit again");
    converse(input, dialogue, given.cache, saver);
  }
  saver.save();
  throw_if_interrupted();
  if (failures > 0 && !input.on_terminal()) {
    throw Failure(std::to_string(failures) + " of the lines failed");
  }
}

void chat(ChatFlags& given) {
  given.request.settle();
  given.engine.choose_kernels();
  const TurnStyle& turns = given.request.turns;
  const std::optional<StateNote> saved = given.cache.open(StateNote::Kind::chat);
  const ModelHandle model = given.engine.open_model();
  given.request.adopt_sampling_of(model.get());
  const Needs needs{.workload = SHEARS_FOR_CHAT,
                    .buffer_bytes = kBufferBytes,
                    .turns = turns,
                    .state_path = saved ? given.cache.path() : ""};
  const EngineHandle engine = given.engine.create_engine(model.get(), needs);
  const uint64_t script = script_hash(turns, engine.has_note(SHEARS_NOTE_REASONING_OFF));
  if (saved && turns.system && saved->script != script) {
    throw Failure(given.cache.path() +
                  ": this chat began with another -sys, --special or --reasoning; leave out -sys "
                  "to continue it, or name another file");
  }

  Dialogue dialogue(engine, given.request, turns.is_raw(model.get()),
                    {StateNote::Kind::chat, script});
  if (saved) {
    dialogue.load(given.cache.path());
    note("resumed after %" PRIu64 " tokens", statistics_of(engine.conversation()).position);
  } else {
    dialogue.begin(given.engine.keep());
  }
  converse_and_save(given, dialogue);
}

Action declare_chat(Flags& flags) {
  const auto given = std::make_shared<ChatFlags>();
  flags.section("Chat");
  given->request.declare_turns(flags);
  given->request.declare_schema(flags);
  given->cache.declare(flags,
                       "Resume the chat from FILE if it exists. The chat is saved to FILE on exit, "
                       "on SIGTERM and at the interval that --save-every sets");
  flags.count("--save-every", given->save_seconds, 0, INT32_MAX,
              "Minimum number of seconds between automatic saves to the file of --prompt-cache. "
              "Each save writes the whole KV cache");
  given->request.declare_sampling(flags);
  given->engine.declare(flags);
  return [given] { chat(*given); };
}

}  // namespace

const Command kChatCommand{
    "chat", "Chat in the terminal, for any number of turns",
    "Chats in fixed memory, for any number of turns. The system prompt and the facts that\n"
    "/pin adds are never evicted from the KV cache. Other text may be evicted, and is\n"
    "recalled (prefilled again) when a message shares words with it. /help lists the\n"
    "commands. If the input is a pipe, each line is a message or a command.\n\n"
    "  shears chat -sys \"You look after a greenhouse.\"\n"
    "  shears chat --prompt-cache assistant.state",
    declare_chat};

}  // namespace shears
