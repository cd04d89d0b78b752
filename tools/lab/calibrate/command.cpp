// shears calibrate: measures how many slots and bits each head of a model needs.
#include <cstdio>
#include <list>
#include <memory>

#include "tools/lab/calibrate/calibration.h"
#include "tools/lab/commands.h"
#include "tools/lab/measure/loaded_engine.h"
#include "tools/lab/measure/sample.h"
#include "tools/support/engine/engine_flags.h"
#include "tools/support/files/output_file.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

constexpr size_t kDefaultHorizon = 8192;
constexpr size_t kMinHorizon = 4 * kMinBudget;

struct CalibrateFlags {
  std::vector<std::string> files;
  size_t skip_bytes = 0;
  std::optional<size_t> horizon;
  size_t trials = 160;
  bool special = false;
  std::optional<std::string> output;
  EngineFlags engine;
};

std::filesystem::path output_path(const CalibrateFlags& given, const Model& model) {
  if (given.output) {
    require_replaceable(*given.output, FileKind::profile);
    return *given.output;
  }
  const std::optional<std::filesystem::path> cached = cached_profile_path(to_handle(model));
  if (!cached) throw Failure("there is no cache folder; give -o FILE, or set SHEARS_CACHE");
  if (Profile::built_in(model)) {
    warn("this will take the place of the built-in profile, until %s is deleted", cached->c_str());
  }
  create_directories(cached->parent_path());
  return *cached;
}

Text own_text(const Model& model, EngineOptions options, size_t tokens) {
  options.conversations = kOwnTexts;
  options.chunk = std::max(options.chunk, kOwnTexts);
  options.cache = {.budget = std::max(tokens / kOwnTexts, kMinBudget)};
  return write_own_text(*LoadedEngine(model, options), tokens);
}

// Without --tokens, short files shorten the horizon.
std::vector<Text> read_texts(std::list<TextInput>& inputs, Engine& engine, size_t& horizon,
                             size_t min, Controls controls) {
  std::vector<Text> texts;
  for (TextInput& input : inputs) {
    const size_t size = texts.emplace_back(read_tokens(input, engine, horizon, controls)).size();
    require_tokens(input.name(), size, min);
    if (size < horizon) {
      horizon = std::bit_floor(size);
      note("%s has %zu tokens, so the longest horizon is %zu", input.name().c_str(), size, horizon);
    }
  }
  return texts;
}

void run(CalibrateFlags& given) {
  given.engine.choose_kernels();
  std::list<TextInput> inputs;
  for (const std::string& file : given.files) {
    inputs.emplace_back(file, TextInputOptions{.skip_bytes = given.skip_bytes});
  }
  const Model model = open_model(given.engine.model_name());
  const size_t reach = reach_of(model.shape());
  size_t horizon = given.horizon.value_or(std::min(kDefaultHorizon, reach));
  if (horizon > reach || horizon < kMinHorizon) {
    throw Failure("this model attends over " + std::to_string(reach) +
                  " tokens; calibration needs " + std::to_string(std::max(horizon, kMinHorizon)));
  }
  const std::filesystem::path path = output_path(given, model);
  OutputFile output(path);

  const Stopwatch watch;
  EngineOptions options = unwrap(parse_options(model, given.engine.options));
  check(apply_defaults(model, options));
  std::vector<Text> texts;
  if (inputs.empty()) texts.push_back(own_text(model, options, horizon));
  options.cache = full_cache(horizon);
  options.all_logits = true;
  const LoadedEngine engine(model, options);
  if (!inputs.empty()) {
    texts = read_texts(inputs, *engine, horizon, given.horizon.value_or(kMinHorizon),
                       given.special ? Controls::parse : Controls::as_text);
  }

  options.weights = &engine->weights();
  const OutputMetric metric(model, *options.kernels);
  const Workbench bench{model, model.shape(), *engine, options, metric, texts};
  const std::vector<std::byte> file = profile_file(model, calibrate(bench, horizon, given.trials));
  check(Profile::parse(file, model).status(), "the model's weights may be damaged");
  output.write(file);
  output.sync();
  output.commit();
  std::fprintf(stderr, "[calibrated up to %zu tokens in %.0f s | %s]\n", horizon, watch.seconds(),
               options.kernels->name);
  std::puts(path.c_str());
}

Action declare_calibrate(Flags& flags) {
  const auto given = std::make_shared<CalibrateFlags>();
  flags.custom(
      "-f,--file", "FILE",
      "A text to calibrate on, like those that the model will be given. This flag may be repeated "
      "(default: a text that the model generates)",
      [given](const std::string& value) { given->files.push_back(value); }, /*repeats=*/true);
  flags.count("--skip-bytes", given->skip_bytes, 0, SIZE_MAX,
              "Skip the first N bytes of each file");
  flags.toggle("-sp,--special", given->special,
               "Parse text such as <|im_end|> as a control token, as in the transcript of a chat");
  flags.count("--tokens", given->horizon, kMinHorizon, limits::kReach,
              "Use N tokens of each text. This is the longest horizon, or text length, that the "
              "profile is measured for (default: up to 8192)");
  flags.count(
      "--trials", given->trials, 1, limits::kLayers * limits::kHeads,
      "Maximum number of trials that measure how much a KV head affects the predictions. Every "
      "layer gets at least one, and each trial prefills 256 to 512 tokens of each text");
  flags.text("-o,--output", "FILE", given->output,
             "Write the profile to FILE, for use with --profile FILE (default: the model cache, "
             "where every command finds it)");
  given->engine.declare_model(flags);
  given->engine.declare_machine(flags);
  return [given] { run(*given); };
}

}  // namespace

const Command kCalibrateCommand{
    "calibrate", "Measure how much of the KV cache each head needs",
    "Measures how much each KV head loses to eviction and to quantization, learns which\n"
    "tokens it attends to again later, and writes the results to a file called a profile.\n"
    "With a profile, a small KV cache loses less quality. One profile works for every\n"
    "quantization of the model.\n\n"
    "  shears calibrate -m model.gguf\n"
    "  shears calibrate -m model.gguf -f book.txt -o model.profile",
    declare_calibrate};

}  // namespace shears
