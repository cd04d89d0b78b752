#include "tools/lab/eval/recall.h"

#include <algorithm>

#include "tools/lab/eval/haystack.h"
#include "tools/lab/measure/sample.h"
#include "tools/support/engine/loaded_engine.h"
#include "tools/support/engine/reply.h"
#include "tools/support/engine/script.h"
#include "tools/support/program/console.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

constexpr size_t kReplyTokens = 24;

struct RecallTrial {
  RecallCase recall_case;
  Script script;
};

std::string reply_greedily(shears_conversation* conversation) {
  shears_sampler_options greedy = default_sampler();
  greedy.temperature = 0;
  call(shears_set_sampler, conversation, &greedy);
  std::string reply;
  generate_reply(conversation, kReplyTokens, [&](std::string_view text) {
    reply += text;
    return true;
  });
  throw_if_interrupted();
  return reply;
}

Answer ask(const LoadedEngine& engine, const RecallTrial& trial, size_t keep) {
  call(shears_clear, engine.handle());
  check(attempt(shears_pin, engine.handle(), keep), "--keep");
  PromptReader reader(engine.handle());
  trial.script.begin(reader);
  reader.add(trial.recall_case.document, Controls::as_text);
  trial.script.end_document(reader);
  trial.script.ask(0, reader);
  const std::string text = reply_greedily(engine.handle());
  return {text, trial.recall_case.fact.is_in(text), reader.tokens(), reader.seconds()};
}

std::vector<Answer> ask_all(const Setting& setting, const EngineOptions& options,
                            std::span<const RecallTrial> trials, const std::string& title) {
  const LoadedEngine engine(setting.model, options);
  Progress progress;
  std::vector<Answer> replies;
  for (const RecallTrial& trial : trials) {
    replies.push_back(ask(engine, trial, setting.keep_under(options.cache)));
    progress.show(replies.size(), trials.size(), "%s: %zu of %zu cases", title.c_str(),
                  replies.size(), trials.size());
  }
  return replies;
}

// With room for the longest question.
EngineOptions options_for(const Setting& setting, std::span<const RecallTrial> trials) {
  EngineOptions widest = trials[0].script.options_from(setting.flags, setting.model);
  for (const RecallTrial& trial : trials.subspan(1)) {
    const EngineOptions options = trial.script.options_from(setting.flags, setting.model);
    if (options.question_tokens > widest.question_tokens) widest = options;
  }
  return widest;
}

RecallRow run_row(const Setting& setting, const Haystack& haystack, const RecallOptions& given,
                  const FactKind& kind, size_t length) {
  const Shape& shape = setting.model.shape();
  RecallRow row{.kind = &kind, .length = length, .full_kv_bytes = full_kv_bytes(shape, length)};
  std::vector<RecallTrial> trials;
  for (size_t i = 0; i < given.cases; ++i) {
    throw_if_interrupted();
    const double depth = (static_cast<double>(i) + 0.5) / static_cast<double>(given.cases);
    RecallCase made =
        haystack.make_case({&kind, length, depth, given.distractors}, {setting.seed, i});
    row.depths.push_back(depth);
    row.facts.push_back(made.fact);
    const ScriptText text{
        .questions = {made.fact.question}, .reasoning = false, .in_passing = given.in_passing};
    trials.push_back({std::move(made), Script(setting.model, text)});
  }

  EngineOptions options = options_for(setting, trials);
  const SharedCache shared = share_of(shape, options.cache, setting.share, length);
  options.cache = shared.options;
  row.size = size_of(shape, options.cache);
  row.raised = shared.raised;
  const std::string title = std::string(kind.name) + " in " + std::to_string(length) + " tokens";
  row.replies = ask_all(setting, options, trials, title);

  const uint64_t tokens =
      std::ranges::max(row.replies, {}, &Answer::prompt_tokens).prompt_tokens + kReplyTokens;
  if (!given.no_full && tokens <= shape.trained_context) {
    options.cache = full_cache(static_cast<size_t>(tokens));
    row.full_replies = ask_all(setting, options, trials, title + ", full cache");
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
