// shears run: reads a prompt of any length, and streams the reply.
#include <cinttypes>
#include <memory>

#include "tools/cli/console.h"
#include "tools/cli/failure.h"
#include "tools/cli/interrupt.h"
#include "tools/commands/commands.h"
#include "tools/engine/engine_flags.h"
#include "tools/engine/loaded_engine.h"
#include "tools/run/lines.h"
#include "tools/run/opening.h"
#include "tools/run/prompt.h"
#include "tools/run/reply.h"
#include "tools/run/reply_writer.h"
#include "tools/run/sampling_flags.h"

namespace shears {
namespace {

struct RunFlags {
  Prompt prompt;
  std::optional<size_t> parallel;
  PromptCacheFlags cache;
  bool json = false;
  SamplingFlags sampling;
  EngineFlags engine;
};

void set_up_replies(const RunFlags& given, shears_conversation* conversation) {
  given.sampling.sampling().apply_to(conversation);
  given.prompt.schema().apply_to(conversation);
}

// Each reply starts from the document alone. `all` adds up their tokens, and gets the last's
// reason.
void reply_to_each(const Script& script, const LoadedEngine& engine, const RunFlags& given,
                   PromptReader& reader, ReplyWriter& writer, RunSummary& all) {
  shears_conversation* conversation = engine.handle();
  if (script.replies() > 1) call(shears_copy, engine.handle(1), conversation);
  for (size_t i = 0; i < script.replies() && !writer.closed(); ++i) {
    if (i > 0) call(shears_copy, conversation, engine.handle(1));
    script.ask(i, reader);
    if (i == 0) {
      const shears_statistics now = statistics_of(conversation);
      warn_if_mostly_evicted(now.position, now.position - now.evicted,
                             script.steers(*given.engine.options.cache.policy));
    }
    writer.begin_reply();
    const Reply reply = generate_reply(conversation, given.sampling.sampling().most_tokens,
                                       [&](std::string_view text) {
                                         writer.write(text);
                                         return !writer.closed();
                                       });
    writer.end_reply(reply.reason(), reply.tokens());
    if (given.prompt.schema().given()) writer.make_way_for_errors();
    given.prompt.schema().warn_if_cut_off(reply);
    all.stop_reason = reply.reason();
    all.generated_tokens += reply.tokens();
  }
}

void run_once(RunFlags& given) {
  Document& document = given.prompt.open();
  const Opening opening(given.cache, given.engine.keep());
  const Model model = given.engine.open_model();
  const Script script(model, given.prompt.script_text());
  const LoadedEngine engine(model, script.options_from(given.engine, model));
  PromptReader reader(engine.handle());
  ReplyWriter writer(given.json);

  // Set-up ends here. Unless it fails or has a state to compare with, nothing below allocates.
  RunSummary summary{.total_bytes = engine.footprint().total_bytes(),
                     .kv_bytes = engine.footprint().plan.bytes(Category::kv),
                     .kernels = given.engine.options.kernels};
  try {
    given.prompt.warn_if_input_is_ignored();
    summary.cached_tokens = opening.read(script, document, reader);
    set_up_replies(given, engine.handle());
    script.end_document(reader);
    reply_to_each(script, engine, given, reader, writer, summary);
  } catch (const Interrupted&) {
    reader.erase_progress();
    summary.stop_reason = reason::kInterrupted;
  }
  writer.make_way_for_errors();
  given.prompt.warn_if_input_is_ignored();
  if (summary.stop_reason == reason::kEndOfPositions) {
    note("the reply ends here because the model has learned only %zu positions",
         model.shape().trained_context);
  }
  const shears_statistics statistics = statistics_of(engine.handle());
  summary.prompt_tokens = reader.tokens();
  summary.evicted = statistics.evicted;
  summary.prompt_speed = speed(reader.tokens(), reader.seconds());
  summary.decode_speed = speed(statistics.decoded_tokens, statistics.decode_seconds);
  writer.finish(summary);
  throw_if_interrupted();
}

void run_on_lines(RunFlags& given) {
  LineInput input(given.prompt.path());
  const Opening opening(given.cache, given.engine.keep());
  const Model model = given.engine.open_model();
  // The schema is shown once, before all lines.
  ScriptText text = given.prompt.script_text();
  std::string prefix = given.prompt.lines_prompt() + std::exchange(text.instruction, {});
  if (!prefix.empty()) prefix += "\n\n";
  const Script script(model, text);
  const EngineFlags::Needs needs = Lines::needs(given.parallel.value_or(Lines::kDefaultParallel));
  const LoadedEngine engine(model, script.options_from(given.engine, model, needs),
                            needs.buffer_bytes);
  Lines lines(engine, script, given.sampling.sampling().most_tokens, given.prompt.schema().given());

  const Stopwatch watch;
  {
    PromptReader reader(engine.handle());
    Document document(prefix);
    opening.read(script, document, reader);
    set_up_replies(given, engine.handle());
    call(shears_read_ahead, engine.handle());
  }
  const Lines::Totals totals = lines.apply(input);
  if (totals.refused > 0) warn("%" PRIu64 " lines could not be read", totals.refused);
  if (totals.cut_off > 0)
    warn("the JSON of %" PRIu64 " lines was cut off; raise -n", totals.cut_off);
  std::fprintf(stderr, "[%" PRIu64 " lines at %.1f/s | memory %s | %s]\n", totals.lines,
               speed(totals.lines, watch.seconds()),
               SizeText(engine.footprint().total_bytes()).c_str(),
               given.engine.options.kernels->name);
}

void run(RunFlags& given) {
  if (given.parallel && !given.prompt.by_lines()) throw UsageError("--parallel needs --lines");
  given.prompt.settle();
  given.sampling.settle(given.prompt.escapes());
  given.engine.choose_kernels();
  given.prompt.by_lines() ? run_on_lines(given) : run_once(given);
}

Action declare(Flags& flags) {
  const auto given = std::make_shared<RunFlags>();
  given->prompt.declare(flags);
  flags.count("-np,--parallel", given->parallel, 1, limits::kConversations - 1,
              "The lines that are decoded together, each with a cache of its own (default: 8)");
  given->cache.declare(flags,
                       "Save the prompt in FILE as it was read. A later prompt that starts with it "
                       "reads only the rest");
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
    "  shears run -no-cnv -p \"Once upon a time\" -n 200\n"
    "  shears run --lines -f app.log -p \"Is this an error?\" --json-schema verdict.json",
    declare};

}  // namespace shears
