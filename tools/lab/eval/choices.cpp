#include "tools/lab/eval/choices.h"

#include <algorithm>

#include "tools/lab/eval/likelihood.h"
#include "tools/lab/measure/loaded_engine.h"
#include "tools/lab/measure/sample.h"
#include "tools/support/files/characters.h"
#include "tools/support/program/console.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

// Prompts whose lengths round down to one multiple of this share a budget, and so an engine.
constexpr size_t kLengthStep = 16;

struct Trial {
  const Item* item;
  ChoicePrompt prompt;
  std::vector<double> scores{};
  std::vector<double> full_scores{};
};

std::vector<Trial> make_trials(const Setting& setting, std::span<const Item> items,
                               const ChoiceOptions& options) {
  TextCoder coder(setting.model);
  const size_t trained = setting.model.shape().trained_context;
  std::vector<Trial> trials;
  for (size_t i = 0; i < std::min(options.items, items.size()); ++i) {
    throw_if_interrupted();
    const std::string examples = draw_examples(items, i, options.shots, setting.seed);
    trials.push_back({&items[i], encode_prompt(coder, examples, items[i])});
    if (const size_t length = trials.back().prompt.length(); length > trained) {
      throw Failure(items[i].place + ": the prompt has " + std::to_string(length) +
                    " tokens, and the model was trained on " + std::to_string(trained) +
                    "; lower --shots");
    }
  }
  return trials;
}

// With a conversation for each choice, each of which has all of any --kv-memory.
EngineOptions options_for(const Setting& setting, std::span<const Trial> trials) {
  size_t choices = 1;
  for (const Trial& trial : trials) choices = std::max(choices, trial.prompt.branches.size());
  return options_for_tokens(setting.flags, setting.model, choices, /*all_logits=*/true);
}

class Scorer {
 public:
  Scorer(const Setting& setting, const EngineOptions& options, size_t total)
      : setting_(setting), options_(options), total_(total) {}

  // Sets that member of each trial, with one engine.
  void score(std::span<Trial> trials, const CacheOptions& cache,
             std::vector<double> Trial::*scores) {
    options_.cache = cache;
    const LoadedEngine engine(setting_.model, options_);
    for (Trial& trial : trials) {
      trial.*scores = log_likelihoods(*engine, trial.prompt, setting_.keep_under(cache));
      ++done_;
      progress_.show(done_, total_, "%zu of %zu prompts", done_, total_);
    }
  }

 private:
  const Setting& setting_;
  EngineOptions options_;
  size_t total_;
  size_t done_ = 0;
  Progress progress_;
};

// Ties go to the first.
size_t best(const std::vector<double>& scores) {
  return static_cast<size_t>(std::ranges::max_element(scores) - scores.begin());
}

std::vector<double> by_character(std::vector<double> scores, const Item& item) {
  for (size_t i = 0; i < scores.size(); ++i) {
    scores[i] /= static_cast<double>(count_characters(item.choices[i].ending));
  }
  return scores;
}

void add_size(ChoiceResult& result, const Shape& shape, const CacheSize& size, size_t length) {
  const auto items = static_cast<double>(result.items);
  const auto tokens = static_cast<double>(length);
  const auto full_bytes = static_cast<double>(full_kv_bytes(shape, length));
  result.tokens += tokens / items;
  result.slots += size.slots / items;
  result.slot_share += size.slots / tokens / items;
  result.kv_share += static_cast<double>(size.kv_bytes) / full_bytes / items;
}

void add_answers(ChoiceResult& result, const Trial& trial) {
  const Item& item = *trial.item;
  result.chance += 1 / static_cast<double>(item.choices.size() * result.items);
  result.plain.add(best(trial.scores), best(trial.full_scores), item.answer);
  result.normalized.add(best(by_character(trial.scores, item)),
                        best(by_character(trial.full_scores, item)), item.answer);
}

}  // namespace

ChoiceResult run_choices(const Setting& setting, std::span<const Item> items,
                         const ChoiceOptions& options) {
  const Shape& shape = setting.model.shape();
  std::vector<Trial> trials = make_trials(setting, items, options);
  std::ranges::sort(trials, {}, [](const Trial& trial) { return trial.prompt.length(); });
  const auto step_of = [](const Trial& trial) { return trial.prompt.length() / kLengthStep; };

  ChoiceResult result;
  result.items = trials.size();
  const EngineOptions engine_options = options_for(setting, trials);
  Scorer scorer(setting, engine_options, 2 * trials.size());
  for (auto first = trials.begin(); first != trials.end();) {
    const size_t step = step_of(*first);
    const std::span group(first, std::ranges::upper_bound(trials, step, {}, step_of));
    CacheOptions cache = engine_options.cache;
    if (!cache.horizon) cache.horizon = std::max(group.back().prompt.length(), kMinBudget);
    const SharedCache shared = share_of(shape, cache, setting.share, step * kLengthStep);
    scorer.score(group, shared.options, &Trial::scores);

    const CacheSize size = size_of(shape, shared.options);
    for (const Trial& trial : group) add_size(result, shape, size, trial.prompt.length());
    result.raised_items += shared.raised ? group.size() : 0;
    first += std::ssize(group);
  }
  scorer.score(trials, full_cache(trials.back().prompt.length()), &Trial::full_scores);
  for (const Trial& trial : trials) add_answers(result, trial);
  return result;
}

}  // namespace shears
