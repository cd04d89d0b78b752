// shears run: reads a prompt of any length, and streams the reply.
#include "tools/cli/run.h"

#include <memory>

#include "tools/cli/commands.h"
#include "tools/cli/reply_writer.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

// It is checked before any reply, so that a failure leaves no output.
void require_room_for_questions(const EngineHandle& engine, size_t trained_context) {
  const shears_statistics now = statistics_of(engine.conversation());
  if (engine.resolution.longest_question <= now.room) return;
  throw Failure(now.position + now.room == trained_context
                    ? "a question does not fit after the document in the model's learned positions"
                    : "a question does not fit after the document; raise -c or change --policy");
}

// Each reply starts from the document alone. Returns the last one's reason to stop.
const char* reply_to_each(std::span<const Request> asks, const EngineHandle& engine,
                          Scheduler& scheduler, ReplyWriter& writer) {
  const char* stop_reason = "";
  if (asks.size() > 1) call(shears_copy, engine.conversation(1), engine.conversation());
  for (size_t i = 0; i < asks.size() && !writer.closed(); ++i) {
    if (i > 0) call(shears_copy, engine.conversation(), engine.conversation(1));
    const Slot& slot = scheduler.run(asks[i], writer);
    writer.end_answer(ReplyWriter::answer_of(slot));
    if (asks[i].schema) writer.make_way_for_errors();
    warn_if_json_is_cut_off(asks[i], slot);
    stop_reason = slot.stop_reason();
  }
  return stop_reason;
}

void run_once(RunFlags& given) {
  Document& document = given.prompt.open();
  Opening opening(given);
  const ModelHandle model = given.engine.open_model();
  given.prompt.request.adopt_sampling_of(model.get());
  const size_t trained_context = info_of(model.get()).trained_context;
  const Needs needs = given.prompt.needs(model.get(), {});
  const EngineHandle engine = opening.create_engine(model.get(), needs, document);
  Scheduler scheduler(engine.get());
  ReplyWriter writer(engine, &document, given);
  opening.prepare(needs, Request::Goal::feed);
  // One for each question, or one for the document itself.
  std::vector<Request> asks(std::max<size_t>(needs.questions.size(), 1),
                            given.prompt.request.defaults());
  for (size_t i = 0; i < needs.questions.size(); ++i) asks[i].question = needs.questions[i];

  // Set-up ends here. Unless it fails or has a state to compare with, nothing below allocates.
  const char* stop_reason = reason::kInterrupted;
  uint64_t cached_tokens = 0;
  try {
    given.prompt.warn_if_input_is_ignored();
    cached_tokens = opening.read(engine, scheduler, writer);
    if (!needs.questions.empty()) {
      scheduler.run({.goal = Request::Goal::end_document}, writer);
      require_room_for_questions(engine, trained_context);
    }
    stop_reason = reply_to_each(asks, engine, scheduler, writer);
  } catch (const Interrupted&) {
    writer.erase_progress();
  }
  writer.make_way_for_errors();
  given.prompt.warn_if_input_is_ignored();
  if (stop_reason == reason::kEndOfPositions) {
    note("the reply ends here because the model has learned only %zu positions", trained_context);
  }
  writer.finish(stop_reason, cached_tokens);
  throw_if_interrupted();
  opening.throw_if_unsaved();
}

Action declare_run(Flags& flags) {
  const auto given = std::make_shared<RunFlags>();
  given->prompt.declare(flags);
  flags.count("-np,--parallel", given->parallel, 1, SHEARS_MAX_CONVERSATIONS - 1,
              "With --lines, the number of lines to decode in parallel. Each has its own KV cache "
              "(default: 8)");
  given->cache.declare(flags,
                       "Save the KV cache to FILE after prefill. A later run whose prompt starts "
                       "with the saved one loads FILE and prefills only the rest");
  flags.toggle("--json", given->json,
               "Print the reply and its statistics as one JSON object, instead of plain text");
  flags.toggle("--logprobs", given->logprobs,
               "With --json or --lines, include the log probability of each generated token");
  given->prompt.request.declare_sampling(flags);
  given->engine.declare(flags);
  return [given] {
    if (given->parallel && !given->prompt.by_lines()) throw UsageError("--parallel needs --lines");
    given->prompt.settle();
    const PromptFlags& prompt = given->prompt;
    if (given->cache.given() && (prompt.skims() || prompt.summarizes())) {
      throw UsageError(
          "--skim and --summarize cannot be used with --prompt-cache, since they do not prefill "
          "one whole prompt");
    }
    if (given->logprobs && (prompt.summarizes() || !(given->json || prompt.by_lines()))) {
      throw UsageError("--logprobs needs --json or --lines, and cannot go with --summarize");
    }
    if (given->logprobs) given->prompt.request.ask_for_logprobs();
    given->engine.choose_kernels();
    if (prompt.skims()) return run_skimming(*given);
    if (prompt.summarizes()) return run_summarizing(*given);
    prompt.by_lines() ? run_on_lines(*given) : run_once(*given);
  };
}

}  // namespace

Request request_about(const RunFlags& given, const EngineHandle& engine, std::string_view text) {
  call(shears_clear_for_reuse, engine.conversation());
  check(attempt(shears_pin, engine.conversation(), given.engine.keep()), "--keep");
  Request request = given.prompt.request.defaults();
  request.messages = given.prompt.request.opening();
  request.messages.push_back({SHEARS_USER, std::string(text)});
  return request;
}

uint64_t Opening::script(bool reasoning_off) const {
  const PromptFlags& prompt = given_.prompt;
  Hash hash;
  hash.add(script_hash(prompt.request.turns, reasoning_off,
                       prompt.asks_after() ? std::span<const std::string>() : prompt.questions()));
  hash.add(given_.engine.keep());
  return hash.value();
}

EngineHandle Opening::create_engine(const shears_model* model, Needs needs, Document& document) {
  document_ = &document;
  same_script_ =
      saved_ && saved_->script == script(given_.engine.turns_reasoning_off(model, needs));
  resumes_ = same_script_ && document.skip_if_it_starts_with(saved_->document);
  if (resumes_) needs.state_path = given_.cache.path();
  return given_.engine.create_engine(model, needs);
}

void Opening::prepare(const Needs& needs, Request::Goal goal) {
  // A save would read ahead anyway, but without showing its progress.
  request_ = {.goal = given_.cache.saves() ? Request::Goal::read_ahead : goal,
              .messages = given_.prompt.request.opening(),
              .text_flags = needs.turns.text_flags};
  request_.messages.push_back({.role = SHEARS_USER, .document = document_});
  if (!needs.ask_after) request_.steering = needs.questions;
}

uint64_t Opening::read(const EngineHandle& engine, Scheduler& scheduler, Sink& sink) {
  shears_conversation* conversation = engine.conversation();
  if (saved_) load(conversation);
  const uint64_t cached_tokens = statistics_of(conversation).position;
  if (resumes_) {
    request_.messages = {{.role = Message::kContinued, .document = document_}};
    request_.steering.clear();
  } else {
    check(attempt(shears_pin, conversation, given_.engine.keep()), "--keep");
  }
  scheduler.run(request_, sink);

  const TextMark mark = document_->mark();
  if (!given_.cache.saves() || (resumes_ && mark == saved_->document)) return cached_tokens;
  try {
    files_.save(conversation, given_.cache.path(),
                {.kind = StateNote::Kind::run,
                 .script = script(engine.has_note(SHEARS_NOTE_REASONING_OFF)),
                 .document = mark});
  } catch (const CannotSave& failure) {
    warn("%s", failure.what());
    unsaved_ = true;
  }
  return cached_tokens;
}

// A state that does not serve is loaded too, so that one of another model is refused and not
// replaced.
void Opening::load(shears_conversation* conversation) {
  const std::string& path = given_.cache.path();
  const shears_error loaded = attempt(shears_load_state, conversation, path.c_str());
  // The cache was shaped for this prompt, so a state of another need not fit it.
  const bool lacks_room = loaded.code == SHEARS_OTHER_OPTIONS || loaded.code == SHEARS_CANNOT_PIN;
  if (resumes_ || !lacks_room) check(loaded, path);
  if (resumes_ && statistics_of(conversation).load_missing_slots > 0) {
    note(
        "%s was saved from a smaller KV cache, so the tokens that it evicted are still missing; "
        "delete the file to prefill the text again",
        path.c_str());
  }
  if (resumes_) return files_.loaded(conversation, path);
  note("%s is not used, since %s%s", path.c_str(),
       same_script_ ? "the prompt does not start with the saved prompt"
                    : "it was saved with another question, system prompt, --reasoning or --keep",
       given_.cache.saves() ? "; this prompt will replace it" : "");
  call(shears_clear, conversation);
}

void Opening::throw_if_unsaved() const {
  if (unsaved_) throw Failure("the prompt was not saved in " + given_.cache.path());
}

const Command kRunCommand{
    "run", "Generate text from a prompt, a file or a pipe",
    "Prefills a prompt of any length in fixed memory, and streams the reply. A model that\n"
    "has a chat template answers the prompt. A model without one continues it as raw text.\n\n"
    "  shears run -p \"Why is the sky blue?\"\n"
    "  shears run -f notes.txt -p \"What was decided?\" -p \"Who objected?\"\n"
    "  shears run --skim -f book.txt -f letters.txt -p \"Where was the ring hidden?\"\n"
    "  shears run --summarize -f report.txt\n"
    "  shears run -no-cnv -p \"Once upon a time\" -n 200\n"
    "  shears run --lines -f app.log -p \"Is this an error?\" --json-schema verdict.json",
    declare_run};

}  // namespace shears
