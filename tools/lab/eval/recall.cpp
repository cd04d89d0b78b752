#include "tools/lab/eval/recall.h"

#include <algorithm>

#include "tools/lab/measure/loaded_engine.h"
#include "tools/lab/measure/sample.h"
#include "tools/support/engine/scheduler.h"
#include "tools/support/program/console.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

constexpr size_t kReplyTokens = 24;

// The request that `shears run -f DOCUMENT -p QUESTION --temp 0` makes.
Request request_for(const RecallCase& made, bool raw, bool in_passing) {
  Request request{.messages = {{SHEARS_USER, made.document}},
                  .question = lead_to_question(made.fact.question, raw)};
  if (in_passing) request.steering = {request.question};
  request.sampling.options.temperature = 0;
  request.sampling.max_tokens = kReplyTokens;
  return request;
}

Answer ask(Scheduler& scheduler, const Request& request, const Fact& fact, size_t keep) {
  shears_conversation* conversation = scheduler.slots()[0].conversation();
  call(shears_clear, conversation);
  check(attempt(shears_pin, conversation, keep), "--keep");
  const shears_statistics before = statistics_of(conversation);
  Collector reply;
  scheduler.run(request, reply);
  throw_if_interrupted();
  const shears_statistics after = statistics_of(conversation);
  return {reply.text, fact.is_in(reply.text), after.prompt_tokens - before.prompt_tokens,
          after.prompt_seconds - before.prompt_seconds};
}

std::vector<Answer> ask_all(const Setting& setting, const EngineOptions& options,
                            std::span<const Request> requests, std::span<const Fact> facts,
                            const std::string& title) {
  const LoadedEngine engine(setting.model, options);
  Scheduler scheduler(engine.handle());
  Progress progress;
  std::vector<Answer> replies;
  for (size_t i = 0; i < requests.size(); ++i) {
    replies.push_back(ask(scheduler, requests[i], facts[i], setting.keep_under(options.cache)));
    progress.show(i + 1, requests.size(), "%s: %zu of %zu cases", title.c_str(), i + 1,
                  requests.size());
  }
  return replies;
}

// With room for the longest question.
EngineOptions options_for(const Setting& setting, std::span<const Request> requests) {
  std::optional<EngineOptions> widest;
  for (const Request& request : requests) {
    const Needs needs{.turns = {.reasoning = false}, .questions = request.steering};
    shears_resolution resolution;
    const EngineOptions options = resolved_options(setting.flags, setting.model, needs, resolution);
    if (!widest || options.question_tokens > widest->question_tokens) widest = options;
  }
  return *widest;
}

RecallRow run_row(const Setting& setting, const Haystack& haystack, const RecallOptions& given,
                  const FactKind& kind, size_t length) {
  const Shape& shape = setting.model.shape();
  RecallRow row{.kind = &kind, .length = length, .full_kv_bytes = full_kv_bytes(shape, length)};
  const bool raw = TurnStyle().is_raw(to_handle(setting.model));
  std::vector<Request> requests;
  for (size_t i = 0; i < given.cases; ++i) {
    throw_if_interrupted();
    const double depth = (static_cast<double>(i) + 0.5) / static_cast<double>(given.cases);
    const RecallCase made =
        haystack.make_case({&kind, length, depth, given.distractors}, {setting.seed, i});
    row.depths.push_back(depth);
    row.facts.push_back(made.fact);
    requests.push_back(request_for(made, raw, given.in_passing));
  }

  EngineOptions options = options_for(setting, requests);
  const SharedCache shared = share_of(shape, options.cache, setting.share, length);
  options.cache = shared.options;
  row.size = size_of(shape, options.cache);
  row.raised = shared.raised;
  const std::string title = std::string(kind.name) + " in " + std::to_string(length) + " tokens";
  row.replies = ask_all(setting, options, requests, row.facts, title);

  const uint64_t tokens =
      std::ranges::max(row.replies, {}, &Answer::prompt_tokens).prompt_tokens + kReplyTokens;
  if (!given.no_full && tokens <= shape.trained_context) {
    options.cache = full_cache(static_cast<size_t>(tokens));
    row.full_replies = ask_all(setting, options, requests, row.facts, title + ", full cache");
  }
  return row;
}

}  // namespace

std::vector<RecallRow> run_recall(const Setting& setting, TextInput& book,
                                  const RecallOptions& options) {
  TextCoder coder(setting.model);
  const Haystack haystack(coder, book);
  haystack.require(std::ranges::max(options.lengths));
  std::vector<RecallRow> rows;
  for (const size_t length : options.lengths) {
    for (const FactKind* kind : options.kinds) {
      rows.push_back(run_row(setting, haystack, options, *kind, length));
    }
  }
  return rows;
}

}  // namespace shears
