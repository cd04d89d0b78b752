// shears eval: what a budget costs on multiple-choice tasks, in the recall of planted facts, and in
// answers about long documents and chats.
#include <algorithm>
#include <cstdio>
#include <memory>

#include "tools/lab/commands.h"
#include "tools/lab/eval/report.h"
#include "tools/lab/measure/loaded_engine.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

constexpr std::string_view kRecall = "recall";
constexpr std::string_view kSquad = "squad";
constexpr std::string_view kFacts = "facts";

struct EvalFlags {
  std::string task;
  TaskPaths paths;
  Share share;
  size_t seed = 0;
  bool json = false;
  ChoiceOptions choices;
  RecallOptions recall;
  AnsweringOptions answering;
  size_t skip_bytes = 0;
  EngineFlags engine;

  Setting setting_for(const Model& model) const { return {model, engine, share, seed}; }
};

template <class... Parts>
void report(const EvalFlags& given, const Parts&... parts) {
  if (!given.json) return print_table(parts...);
  std::puts(as_json(parts...).c_str());
}

void evaluate_choices(const EvalFlags& given, const Task& task) {
  if (given.recall != RecallOptions() || given.skip_bytes != 0) {
    warn(
        "only the task recall uses --facts, --lengths, --cases, --distractors, --ask, --no-full "
        "and --skip-bytes");
  }
  const std::vector<Item> items = task.read(given.paths);
  if (items.size() <= given.choices.shots) {
    throw Failure(given.paths.items + " has " + std::to_string(items.size()) + " items; --shots " +
                  std::to_string(given.choices.shots) + " needs " +
                  std::to_string(given.choices.shots + 1));
  }
  const Model model = open_model(given.engine.model_name());
  const ChoiceResult result = run_choices(given.setting_for(model), items, given.choices);
  report(given, task, given.choices, result);
}

void evaluate_recall(const EvalFlags& given) {
  if (given.choices != ChoiceOptions()) warn("the task recall ignores --items and --shots");
  TextInput book(given.paths.items, {.skip_bytes = given.skip_bytes});
  const Model model = open_model(given.engine.model_name());
  report(given, given.recall, run_recall(given.setting_for(model), book, given.recall));
}

void evaluate_answers(const EvalFlags& given) {
  if (given.share.slots != 0 || given.share.kv_bytes != 0) {
    throw UsageError("this task does not accept --share or --kv-share; give -c or --kv-memory");
  }
  if ((given.task == kFacts) != given.answering.talk.has_value()) {
    throw UsageError("the task facts needs --talk FILE, and no other task accepts it");
  }
  const std::vector<AnswerRow> rows =
      given.task == kSquad ? answer_about_document(given.engine, given.paths.items, given.answering,
                                                   given.choices.items)
                           : answer_about_chat(given.engine, given.paths.items, given.answering,
                                               given.recall.lengths);
  report(given, given.task, rows);
}

std::string task_names() {
  std::string names;
  for (const Task& task : tasks()) names.append(task.name).append(", ");
  return names.append(kRecall).append(", ").append(kSquad).append(", ").append(kFacts);
}

void evaluate(EvalFlags& given) {
  const Task* task = find_task(given.task);
  const bool answers = given.task == kSquad || given.task == kFacts;
  if (task == nullptr && given.task != kRecall && !answers) {
    throw UsageError("give one of these with --task: " + task_names());
  }
  if (given.paths.items.empty()) throw UsageError("give the task's file with -f FILE");
  if (given.paths.labels && given.task != "piqa") throw UsageError("only piqa takes --labels");
  given.engine.choose_kernels();
  if (answers) return evaluate_answers(given);
  if (task == nullptr) return evaluate_recall(given);
  evaluate_choices(given, *task);
}

const FactKind* parse_kind(const std::string& name) {
  const auto found = std::ranges::find(fact_kinds(), name, &FactKind::name);
  if (found != fact_kinds().end()) return &*found;
  const NameList names(fact_kinds(), [](const FactKind& kind) { return kind.name.data(); });
  throw UsageError(std::string("'") + Printable(name).c_str() + "' is not one of " + names.c_str());
}

size_t parse_length(const std::string& text) {
  return static_cast<size_t>(parse_integer(text, 1, INT32_MAX));
}

void declare_recall(Flags& flags, EvalFlags& given) {
  RecallOptions& recall = given.recall;
  flags.section("Recall");
  flags.list("--facts", "KIND", recall.kinds,
             "The kinds of fact to hide in the documents: numbers (the default), names, phrases",
             parse_kind);
  flags.list("--lengths", "N", recall.lengths,
             "The document lengths to test, in tokens. For the task facts, they are the lengths of "
             "the chat's filler conversation (default: 2048)",
             parse_length);
  flags.count("--cases", recall.cases, 1, limits::kRecallCases,
              "Number of documents to test for each kind of fact and each length");
  flags.count("--distractors", recall.distractors, 0, limits::kDistractors,
              "Also hide N other facts that resemble the one that is asked for");
  flags.custom("--ask", "WHEN",
               "When the model sees the question: passing (also during prefill, as in shears run; "
               "the default) or after (only after the document)",
               [&recall](const std::string& value) {
                 if (value != "passing" && value != "after") {
                   throw UsageError("give passing or after");
                 }
                 recall.in_passing = value == "passing";
               });
  flags.toggle("--no-full", recall.no_full,
               "Skip the comparison with a full KV cache, which evicts nothing");
  flags.count("--skip-bytes", given.skip_bytes, 0, SIZE_MAX, "Skip the first N bytes of the book");
}

void declare_answering(Flags& flags, AnsweringOptions& options) {
  flags.section("Squad and facts");
  flags.list("--ways", "WAY", options.ways,
             "What the model reads before it answers in the task squad: document (the whole "
             "document), skim (only the passages that a search finds), paragraph (only the "
             "question's own paragraph) (default: all)",
             [](const std::string& way) {
               if (std::ranges::count(kWays, way) > 0) return way;
               throw UsageError("give document, skim or paragraph");
             });
  flags.count("--skip-articles", options.skip_articles, 0, SIZE_MAX,
              "Skip the first N articles of the SQuAD file");
  flags.text(
      "--talk", "FILE", options.talk,
      "For the task facts, a file in SQuAD's format that supplies the chat's filler conversation");
}

Action declare_eval(Flags& flags) {
  const auto given = std::make_shared<EvalFlags>();
  flags.text("--task", "NAME", given->task, "The task to run: " + task_names());
  flags.text("-f,--file", "FILE", given->paths.items,
             "The file of the task's items, or a book for the task recall. The name - means "
             "standard input");
  flags.real("--share", given->share.slots, 0, 1,
             "Size the KV cache for each prompt to hold this fraction of the prompt's tokens, up "
             "to -c; 0 turns this off");
  flags.real("--kv-share", given->share.kv_bytes, 0, 1,
             "Size the KV cache for each prompt to this fraction of the bytes that the prompt's "
             "keys and values would take in f16, up to -c; 0 turns this off");
  flags.count("-s,--seed", given->seed, 0, SIZE_MAX,
              "Random seed for choosing the examples, the facts and the filler text");
  flags.toggle("--json", given->json, "Print the results as one JSON object");

  flags.section("Multiple choice");
  flags.count("--items", given->choices.items, 1, SIZE_MAX,
              "Score the first N items, or N questions in the task squad");
  flags.count(
      "--shots", given->choices.shots, 0, limits::kShots,
      "Put N other items of the file, with their answers, before each item as few-shot examples");
  flags.text("--labels", "FILE", given->paths.labels,
             "The file of answers for the task piqa (default: NAME-labels.lst beside NAME.jsonl)");
  declare_recall(flags, *given);
  declare_answering(flags, given->answering);
  given->engine.declare(flags);
  return [given] { evaluate(*given); };
}

}  // namespace

const Command kEvalCommand{
    "eval", "Measure multiple-choice accuracy and recall with a limited KV cache",
    "Runs a task with a limited KV cache and with a full f16 one, and compares the two. The\n"
    "tasks squad and facts ask questions after a long document or chat.\n\n"
    "  shears eval --task hellaswag -f hellaswag_val.jsonl --kv-share 0.2\n"
    "  shears eval --task recall -f book.txt --lengths 2048,8000 --share 0.1\n"
    "  shears eval --task squad -f xquad.en.json --skip-articles 24 --items 150\n"
    "  shears eval --task facts -f facts.json --talk xquad.en.json --lengths 3000",
    declare_eval};

}  // namespace shears
