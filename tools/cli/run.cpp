// shears run: reads a prompt of any length, and streams the reply.
#include <cinttypes>
#include <memory>

#include "tools/cli/commands.h"
#include "tools/support/engine/engine_flags.h"
#include "tools/support/engine/lines.h"
#include "tools/support/engine/loaded_engine.h"
#include "tools/support/engine/opening.h"
#include "tools/support/engine/prompt.h"
#include "tools/support/engine/reply.h"
#include "tools/support/engine/reply_writer.h"
#include "tools/support/engine/sampling_flags.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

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
    const Reply reply = generate_reply(conversation, given.sampling.sampling().max_tokens,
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
  Opening opening(given.cache, given.engine.keep());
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
    given.sampling.sampling().apply_to(engine.handle());
    given.prompt.schema().apply_to(engine.handle());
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
  opening.throw_if_unsaved();
}

void summarize(const Lines::Totals& totals, double seconds, const LoadedEngine& engine) {
  const auto warn_of = [&](uint64_t lines, const char* what) {
    if (lines > 0) warn("%" PRIu64 " of %" PRIu64 " lines %s", lines, totals.lines, what);
  };
  warn_of(totals.refused, R"(could not be read; each has an "error")");
  warn_of(totals.cut_off, R"(have no "value", since their JSON was cut off; see "stop_reason")");
  warn_of(totals.overflowed,
          "overflowed the cache, so tokens were evicted; a larger -c keeps them");
  uint64_t prompt_tokens = 0;
  for (size_t i = 0; engine.handle(i) != nullptr; ++i) {
    prompt_tokens += statistics_of(engine.handle(i)).prompt_tokens;
  }
  std::fprintf(stderr,
               "[%" PRIu64 " lines at %.1f/s, read %" PRIu64 " tokens, generated %" PRIu64
               " | memory %s | %s]\n",
               totals.lines, speed(totals.lines, seconds), prompt_tokens, totals.generated_tokens,
               SizeText(engine.footprint().total_bytes()).c_str(),
               shears_engine_kernels(engine.api()));
}

// What stands before each line. The schema moves there from `text`, so that it is read once.
std::string take_prefix(const std::string& prompt, ScriptText& text) {
  std::string prefix = prompt + std::exchange(text.instruction, {});
  if (prompt.empty()) prefix.erase(0, prefix.find_first_not_of('\n'));
  return prefix.empty() ? prefix : prefix + "\n\n";
}

void run_on_lines(RunFlags& given) {
  LineInput input(given.prompt.path());
  Opening opening(given.cache, given.engine.keep());
  const Model model = given.engine.open_model();
  ScriptText text = given.prompt.script_text();
  const std::string prefix = take_prefix(given.prompt.lines_prompt(), text);
  const Script script(model, text);
  const EngineFlags::Needs needs = Lines::needs(given.parallel.value_or(Lines::kDefaultParallel));
  const LoadedEngine engine(model, script.options_from(given.engine, model, needs),
                            needs.buffer_bytes);
  Lines lines(engine, script, given.sampling.sampling(), given.prompt.schema().given());

  const Stopwatch watch;
  {
    PromptReader reader(engine.handle());
    Document document(prefix);
    opening.read(script, document, reader);
    given.prompt.schema().apply_to(engine.handle());
    call(shears_read_ahead, engine.handle());
  }
  const Lines::Totals totals = lines.apply(input);
  summarize(totals, watch.seconds(), engine);
  throw_if_interrupted();
  opening.throw_if_unsaved();
}

void run(RunFlags& given) {
  if (given.parallel && !given.prompt.by_lines()) throw UsageError("--parallel needs --lines");
  given.prompt.settle();
  given.sampling.settle(given.prompt.escapes());
  given.engine.choose_kernels();
  given.prompt.by_lines() ? run_on_lines(given) : run_once(given);
}

Action declare_run(Flags& flags) {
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
    declare_run};

}  // namespace shears
