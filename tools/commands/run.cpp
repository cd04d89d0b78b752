// shears run: reads a prompt of any length, and streams the reply.
#include <cinttypes>
#include <memory>

#include "tools/cli/console.h"
#include "tools/cli/failure.h"
#include "tools/cli/interrupt.h"
#include "tools/commands/commands.h"
#include "tools/engine/engine_flags.h"
#include "tools/engine/loaded_engine.h"
#include "tools/run/prompt.h"
#include "tools/run/reply.h"
#include "tools/run/reply_writer.h"
#include "tools/run/sampling_flags.h"

namespace shears {
namespace {

struct RunFlags {
  Prompt prompt;
  bool json = false;
  SamplingFlags sampling;
  EngineFlags engine;
};

double speed(uint64_t tokens, double seconds) {
  return seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
}

void warn_if_mostly_evicted(const shears_statistics& cache, bool steered) {
  if (cache.evicted <= cache.position / 2) return;
  warn("most of the prompt was dropped: the cache holds %" PRIu64 " of its %" PRIu64
       " tokens, so a summary of it %s will be partial. A larger -c keeps more",
       cache.position - cache.evicted, cache.position,
       steered ? "(unlike a fact that the question names)" : "or an answer about it");
}

// Each reply starts from the document alone. `all` adds up their tokens, and gets the last's
// reason.
void reply_to_each(const Script& script, const LoadedEngine& engine, const RunFlags& given,
                   PromptReader& reader, ReplyWriter& writer, ReplyEnd& all) {
  shears_conversation* conversation = engine.handle();
  if (script.replies() > 1) call(shears_copy, engine.handle(1), conversation);
  for (size_t i = 0; i < script.replies() && !writer.closed(); ++i) {
    if (i > 0) call(shears_copy, conversation, engine.handle(1));
    script.ask(i, reader);
    if (i == 0) {
      warn_if_mostly_evicted(statistics_of(conversation),
                             script.steers(*given.engine.options.cache.policy));
    }
    writer.begin_reply();
    const ReplyEnd end =
        generate_reply(conversation, given.sampling.most_tokens(), [&](std::string_view text) {
          writer.write(text);
          return !writer.closed();
        });
    writer.end_reply(end.reason, end.tokens);
    all = {end.reason, all.tokens + end.tokens};
  }
}

void run(RunFlags& given) {
  given.prompt.settle();
  given.sampling.settle(given.prompt.escapes());
  given.engine.choose_kernels();
  given.prompt.open();
  const Model model = given.engine.open_model();
  const Script script(model, given.prompt.script_text());
  const LoadedEngine engine(model, script.options_from(given.engine, model));
  check(attempt(shears_pin, engine.handle(), given.engine.keep()), "--keep");
  given.sampling.apply_to(engine.handle());
  PromptReader reader(engine.handle());
  ReplyWriter writer(given.json);

  // Set-up ends here. Unless it fails, nothing below allocates.
  ReplyEnd replies{"", 0};
  try {
    given.prompt.warn_if_input_is_ignored();
    script.begin(reader);
    given.prompt.read_document(reader);
    script.end_document(reader);
    reply_to_each(script, engine, given, reader, writer, replies);
  } catch (const Interrupted&) {
    reader.erase_progress();
    replies.reason = "interrupted";
  }
  writer.make_way_for_errors();
  given.prompt.warn_if_input_is_ignored();
  if (std::string_view(replies.reason) == kEndOfPositions) {
    note("the reply ends here because the model has learned only %zu positions",
         model.shape().trained_context);
  }
  const shears_statistics statistics = statistics_of(engine.handle());
  writer.finish({.stop_reason = replies.reason,
                 .prompt_tokens = reader.tokens(),
                 .generated_tokens = replies.tokens,
                 .evicted = statistics.evicted,
                 .prompt_speed = speed(reader.tokens(), reader.seconds()),
                 .decode_speed = speed(statistics.decoded_tokens, statistics.decode_seconds),
                 .total_bytes = engine.footprint().total_bytes(),
                 .kv_bytes = engine.footprint().plan.bytes(Category::kv),
                 .kernels = given.engine.options.kernels});
  throw_if_interrupted();
}

Action declare(Flags& flags) {
  const auto given = std::make_shared<RunFlags>();
  given->prompt.declare(flags);
  flags.toggle("--json", given->json, "Print one JSON object in place of the text");
  given->sampling.declare(flags);
  given->engine.declare(flags);
  return [given] { run(*given); };
}

}  // namespace

const Command kRunCommand{
    "run", "Generate text from a prompt, a file or a pipe",
    "Reads a prompt of any length in fixed memory, and streams the reply. A model that has a chat\n"
    "template answers the prompt; any other continues it.\n\n"
    "  shears run -p \"Why is the sky blue?\"\n"
    "  shears run -f notes.txt -p \"What was decided?\" -p \"Who objected?\"\n"
    "  shears run -no-cnv -p \"Once upon a time\" -n 200",
    declare};

}  // namespace shears
