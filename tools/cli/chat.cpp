// shears chat: a conversation without end, in a terminal or from a pipe.
#include <cinttypes>
#include <memory>

#include "tools/cli/commands.h"
#include "tools/cli/dialogue.h"
#include "tools/cli/message_input.h"
#include "tools/cli/slash_commands.h"
#include "tools/support/engine/sampling_flags.h"
#include "tools/support/engine/turn_flags.h"
#include "tools/support/files/line_input.h"
#include "tools/support/program/console.h"

namespace shears {
namespace {

// The room for /pin is a quarter of the budget, up to this.
constexpr size_t kSparePins = 128;
// A line, a message and the editor's copies of them.
constexpr uint64_t kBufferBytes = 4 * limits::kLineBytes;

struct ChatFlags {
  TurnFlags turns;
  SchemaFlag schema;
  PromptCacheFlags cache;
  size_t save_seconds = 600;
  SamplingFlags sampling;
  EngineFlags engine;
};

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
  const std::optional<Message> message = input.next();
  if (!message) return false;
  if (!message->is_quoted && is_slash_command(message->text)) {
    if (!obey(message->text, dialogue, cache)) return false;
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
    note("/save FILE can keep the chat elsewhere, before you leave again");
    converse(input, dialogue, given.cache, saver);
  }
  saver.save();
  throw_if_interrupted();
  if (failures > 0 && !input.on_terminal()) {
    throw Failure(std::to_string(failures) + " of the lines failed");
  }
}

void chat(ChatFlags& given) {
  given.turns.settle();
  ScriptText text = given.turns.text();
  given.schema.settle(text);
  given.sampling.settle(given.turns.escapes());
  given.engine.choose_kernels();
  const std::optional<StateNote> saved = given.cache.open(StateNote::Kind::chat);
  const Model model = given.engine.open_model();
  const Script script(model, text);
  if (saved && text.system && saved->script != script.hash()) {
    throw Failure(
        given.cache.path() +
        ": this chat began with another -sys, --special or --reasoning; leave out -sys to "
        "go on with it, or name another file");
  }

  size_t& pin_room = given.engine.options.cache.max_pinned;
  if (saved && pin_room == 0) {
    pin_room = to_size(std::min<uint64_t>(saved->pin_room, limits::kBudget));
  }
  const EngineOptions options =
      script.options_from(given.engine, model,
                          {.spare_pins = given.engine.share_of_budget(model, 4, kSparePins),
                           .question_tokens = limits::kQuestionTokens,
                           .buffer_bytes = kBufferBytes});
  const LoadedEngine engine(model, options, kBufferBytes);
  Dialogue dialogue(engine, script, given.sampling.sampling(), given.schema,
                    {StateNote::Kind::chat, script.hash(), options.cache.max_pinned});
  if (saved) {
    dialogue.load(given.cache.path());
    note("resumed after %" PRIu64 " tokens", statistics_of(engine.handle()).position);
  } else {
    dialogue.begin(given.engine.keep());
  }
  converse_and_save(given, dialogue);
}

Action declare_chat(Flags& flags) {
  const auto given = std::make_shared<ChatFlags>();
  flags.section("Chat");
  given->turns.declare(flags);
  given->schema.declare(flags);
  given->cache.declare(flags,
                       "Resume from FILE, and save to it on leaving, on SIGTERM and now and then");
  flags.count("--save-every", given->save_seconds, 0, INT32_MAX,
              "The least seconds between those saves. Each writes the whole cache");
  given->sampling.declare(flags);
  given->engine.declare(flags);
  return [given] { chat(*given); };
}

}  // namespace

const Command kChatCommand{
    "chat", "Converse in the terminal, without end",
    "Converses in fixed memory, for any number of turns. The system prompt and what /pin adds are\n"
    "never evicted. /help lists the commands. From a pipe, each line is a message or a command.\n\n"
    "  shears chat -sys \"You look after a greenhouse.\"\n"
    "  shears chat --prompt-cache assistant.state",
    declare_chat};

}  // namespace shears
