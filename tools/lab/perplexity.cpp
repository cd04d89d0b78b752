// shears perplexity: a model's loss on a text under a budget, and its distance from a full cache.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <iterator>
#include <list>
#include <memory>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tools/lab/commands.h"
#include "tools/lab/measure/loaded_engine.h"
#include "tools/lab/measure/prediction.h"
#include "tools/lab/measure/sample.h"
#include "tools/support/engine/engine_flags.h"
#include "tools/support/files/json.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

struct PerplexityFlags {
  SampleFlags sample;
  std::optional<size_t> score_from;
  std::vector<std::string> cases;
  bool kl = false;
  std::optional<std::string> kl_model;
  bool json = false;
  EngineFlags engine;
};

// One cache, and its sums over the scored tokens.
struct Reading {
  Reading(const Model& model, const EngineOptions& chosen)
      : options(chosen),
        engine(model, options),
        budget(unwrap(Budget::split(model.shape(), options.cache))),
        vocabulary(model.shape().vocabulary) {}

  void read(std::span<const Token> tokens, Logits logits) const {
    const Run run{&engine.sequence(), tokens, logits};
    check(engine->forward({&run, 1}));
  }
  double mean(double sum) const { return sum / static_cast<double>(scored); }
  double perplexity() const { return std::exp(mean(loss)); }
  uint64_t kv_bytes() const { return engine.footprint().plan.bytes(Category::kv); }

  EngineOptions options;
  LoadedEngine engine;
  Budget budget;
  size_t vocabulary;
  std::string name;
  size_t scored = 0;
  double loss = 0;
  double divergence = 0;
  double agreements = 0;
};

struct Readings {
  std::list<Reading> cases;
  std::optional<Reading> full;
};

// The flags as they are, or else as each --case changes them.
std::list<EngineFlags> flags_of_cases(const PerplexityFlags& given) {
  std::list<EngineFlags> all(std::max<size_t>(given.cases.size(), 1), given.engine);
  auto changed = all.begin();
  for (const std::string& text : given.cases) {
    std::istringstream stream(text);
    const std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
    std::vector<const char*> arguments;
    std::ranges::transform(words, std::back_inserter(arguments), &std::string::c_str);
    Flags flags;
    (changed++)->declare_cache(flags);
    if (!flags.parse("perplexity --case", "", arguments)) throw UsageError("--case: give flags");
  }
  return all;
}

void score_row(Readings& readings, size_t row, Token next) {
  const auto add_loss = [&](Reading& reading) {
    const Prediction prediction(reading.engine->logits(row));
    reading.loss -= prediction.log_probability(next);
    ++reading.scored;
    return prediction;
  };
  if (!readings.full) return static_cast<void>(std::ranges::for_each(readings.cases, add_loss));
  const Prediction full = add_loss(*readings.full);
  const Reference truth(full);
  for (Reading& reading : readings.cases) {
    const Prediction prediction = add_loss(reading);
    reading.divergence += truth.divergence_to(prediction);
    reading.agreements += prediction.argmax() == full.argmax() ? 1 : 0;
  }
}

// Scores the predictions of tokens[first..].
void score(std::span<const Token> tokens, size_t first, Readings& readings) {
  Progress progress;
  for (size_t read = 0; read + 1 < tokens.size();) {
    const bool scoring = read + 1 >= first;
    size_t count = (scoring ? tokens.size() : first) - 1 - read;
    for (const Reading& reading : readings.cases) {
      count = std::min(count, reading.engine->max_tokens(reading.engine.sequence()));
    }
    const Logits logits = scoring ? Logits::all : Logits::none;
    for (const Reading& reading : readings.cases) reading.read(tokens.subspan(read, count), logits);
    if (readings.full) readings.full->read(tokens.subspan(read, count), logits);
    for (size_t row = 0; scoring && row < count; ++row) {
      score_row(readings, row, tokens[read + row + 1]);
    }
    read += count;
    progress.show(read, tokens.size(), "%zu of %zu tokens", read, tokens.size());
    throw_if_interrupted();
  }
}

nlohmann::ordered_json json_of(const Reading& reading, const std::optional<Reading>& full) {
  nlohmann::ordered_json json = {{"perplexity", reading.perplexity()},
                                 {"scored", reading.scored},
                                 {"kv_bytes", reading.kv_bytes()},
                                 {"mean_slots", reading.budget.mean_slots()},
                                 {"evicted", reading.engine.sequence().cache().evicted()}};
  if (full) {
    json["full_perplexity"] = full->perplexity();
    json["kl"] = reading.mean(reading.divergence);
    json["top1_agreement"] = reading.mean(reading.agreements);
  }
  return json;
}

void print_readings_json(const PerplexityFlags& given, const Readings& readings,
                         const char* weights) {
  nlohmann::ordered_json json;
  for (const Reading& reading : readings.cases) {
    (given.cases.empty() ? json : json["cases"].emplace_back()) = json_of(reading, readings.full);
  }
  json["weights"] = weights;
  json["isa"] = readings.cases.front().options.kernels->isa;
  json["kernels"] = readings.cases.front().options.kernels->name;
  std::puts(dump_json(json).c_str());
}

void print_readings_text(const PerplexityFlags& given, const Readings& readings,
                         const char* weights) {
  for (const Reading& reading : readings.cases) {
    if (!given.cases.empty()) std::printf("%s: ", Printable(reading.name).c_str());
    std::printf("Perplexity %.4f with a cache of %s", reading.perplexity(),
                SizeText(reading.kv_bytes()).c_str());
    if (readings.full) {
      std::printf("; KL %.5f; the same likeliest token %.1f%% of the time",
                  reading.mean(reading.divergence), 100 * reading.mean(reading.agreements));
    }
    std::puts("");
  }
  if (readings.full) {
    std::printf("Perplexity %.4f with a full f16 cache%s\n", readings.full->perplexity(),
                given.kl_model ? " and the weights of --kl-model" : "");
  }
  std::printf("Over %zu tokens, with %s weights and %s kernels\n", readings.cases.front().scored,
              weights, readings.cases.front().options.kernels->name);
}

void require_same_vocabulary(const Reading& reading, const Reading& full) {
  const auto differs = [](const std::string& how) {
    return Failure("--kl-model has another vocabulary: " + how + "; give a file of the same model");
  };
  if (reading.vocabulary != full.vocabulary) {
    throw differs(std::to_string(full.vocabulary) + " tokens, not " +
                  std::to_string(reading.vocabulary));
  }
  for (Token token = 0; token < static_cast<Token>(reading.vocabulary); ++token) {
    if (reading.engine->tokenizer().piece(token) == full.engine->tokenizer().piece(token)) continue;
    throw differs("token " + std::to_string(token) + " differs");
  }
}

void add_full_cache(Readings& readings, const Model& model, EngineOptions options, size_t tokens) {
  if (tokens > model.shape().trained_context) {
    warn(
        "the full cache is not a fair reference beyond the %zu tokens that the model was trained "
        "on",
        model.shape().trained_context);
  }
  options.cache = full_cache(tokens);
  try {
    readings.full.emplace(model, options);
  } catch (const Failure& failure) {
    throw Failure(
        std::string("for the full cache of --kl, whose size is set by --tokens and not by -c, ") +
        failure.what());
  }
  require_same_vocabulary(readings.cases.front(), *readings.full);
}

void measure(PerplexityFlags& given) {
  if (given.score_from.value_or(0) >= given.sample.max()) {
    throw UsageError("--score-from must be below the " + std::to_string(given.sample.max()) +
                     " tokens read");
  }
  given.engine.choose_kernels();
  const std::list<EngineFlags> cases = flags_of_cases(given);
  if ((given.kl || cases.size() > 1) && std::ranges::any_of(cases, &EngineFlags::limits_memory)) {
    throw UsageError(
        "--kl and --case run several engines, which --memory cannot bound; use --kv-memory");
  }
  given.sample.open();
  const Model model = open_model(given.engine.model_name());
  given.sample.fit_to(model.shape().max_positions());
  // A model is large, and a small stack has no room for a second.
  const std::unique_ptr<const Model> reference(
      given.kl_model ? new Model(open_model(*given.kl_model)) : nullptr);

  Readings readings;
  for (const EngineFlags& flags : cases) {
    Reading& reading = readings.cases.emplace_back(
        model, options_for_tokens(flags, model, 1, /*all_logits=*/true));
    if (!given.cases.empty()) reading.name = given.cases[readings.cases.size() - 1];
    check(reading.engine.sequence().cache().pin(flags.keep()), "--keep");
  }
  const std::vector<Token> tokens =
      given.sample.read(*readings.cases.front().engine, given.score_from.value_or(1) + 1);
  for (const Reading& reading : readings.cases) {
    if (tokens.size() - 1 <= reading.engine.sequence().cache().room()) continue;
    throw Failure("with --policy none, " + std::to_string(tokens.size()) + " tokens need -c " +
                  std::to_string(tokens.size()));
  }
  if (given.kl) {
    add_full_cache(readings, reference ? *reference : model, readings.cases.front().options,
                   tokens.size());
  }

  score(tokens, given.score_from.value_or(tokens.size() / 2), readings);
  const char* weights = format_of(model.tensor(Role::query).type).name;
  (given.json ? print_readings_json : print_readings_text)(given, readings, weights);
}

Action declare_perplexity(Flags& flags) {
  const auto given = std::make_shared<PerplexityFlags>();
  given->sample.declare(flags);
  flags.count("--score-from", given->score_from, 1, SIZE_MAX,
              "Score only the tokens from position N on, counted from 0 (default: the second half "
              "of the text)");
  flags.toggle("--kl", given->kl,
               "Also measure the KL divergence from a full f16 KV cache, which evicts nothing");
  flags.custom("--kl-model", "MODEL",
               "Measure the KL divergence from a full f16 KV cache that runs on MODEL, which is "
               "another file of the same model, such as its unquantized weights. The result then "
               "includes the loss from quantizing the weights",
               [given](const std::string& value) {
                 if (value.empty()) throw UsageError("give a model");
                 given->kl = true;
                 given->kl_model = value;
               });
  flags.custom(
      "--case", "FLAGS",
      "Measure the KV cache that FLAGS describe, such as \"-c 256 --policy window\". This flag may "
      "be repeated. All cases share one run of the full cache, and each holds its own copy of the "
      "weights",
      [given](const std::string& value) { given->cases.push_back(value); }, /*repeats=*/true);
  flags.toggle("--json", given->json, "Print the results as one JSON object");
  given->engine.declare(flags);
  return [given] { measure(*given); };
}

}  // namespace

const Command kPerplexityCommand{
    "perplexity", "Measure perplexity on a text with a limited KV cache",
    "Measures how well the model predicts a text. With --kl, it also measures how much the\n"
    "limited KV cache changes the predictions.\n\n"
    "  shears perplexity -f book.txt --tokens 2048 -c 416 --kl",
    declare_perplexity};

}  // namespace shears
