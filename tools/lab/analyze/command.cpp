// shears analyze: the measurements of the Scissorhands paper, for any model and text.
#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "runtime/base/limits.h"
#include "runtime/model/shape.h"
#include "tools/lab/analyze/analyzer.h"
#include "tools/lab/analyze/markup.h"
#include "tools/lab/analyze/report.h"
#include "tools/lab/commands.h"
#include "tools/lab/measure/loaded_engine.h"
#include "tools/lab/measure/sample.h"
#include "tools/support/engine/engine_flags.h"
#include "tools/support/files/output_file.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/flags.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

constexpr size_t kDefaultHeads = 5;

void require_below(size_t count, const char* things, const char* flag, size_t value) {
  if (value < count) return;
  throw Failure(formatted("%s is %zu; the %s are 0 to %zu", flag, value, things, count - 1));
}

// The flags that choose which attention maps to draw.
class MapFlags {
 public:
  void declare(Flags& flags) {
    flags.section("Attention maps");
    flags.count("--layer", layer_, 0, limits::kLayers - 1,
                "The layer to draw attention maps for, counted from 0 (default: the middle one)");
    flags.counts(
        "--head", heads_,
        "The query heads to draw attention maps for, counted from 0 (default: the first five)");
    flags.counts("--positions", positions_,
                 "The token positions whose attention is drawn, counted from 0 (default: halfway "
                 "through the text, three quarters through it, and the last token)");
  }

  // Empty maps, by head and then position. It throws if the model or the text has no such place.
  std::vector<AttentionMap> maps_for(const Shape& shape, size_t tokens) const {
    const size_t layer = layer_.value_or(shape.layer_of(shape.all_kv_heads() / 2));
    std::set<size_t> heads(heads_.begin(), heads_.end());
    for (size_t head = 0; heads_.empty() && head < std::min(shape.heads, kDefaultHeads); ++head) {
      heads.insert(head);
    }
    const std::set<size_t> positions = positions_.empty()
                                           ? std::set{tokens / 2, 3 * tokens / 4, tokens - 1}
                                           : std::set(positions_.begin(), positions_.end());
    require_below(shape.layers, "model's layers", "--layer", layer);
    if (!shape.layer(layer).has_cache) {
      throw UsageError(
          formatted("--layer is %zu, which has no keys and values of its own; the first "
                    "layer that has is %zu",
                    layer, shape.layer_of(0)));
    }
    require_below(shape.heads, "model's query heads", "--head", *heads.rbegin());
    require_below(tokens, "text's positions", "--positions", *positions.rbegin());

    std::vector<AttentionMap> maps;
    for (const size_t head : heads) {
      for (const size_t position : positions) maps.push_back({layer, head, position});
    }
    return maps;
  }

 private:
  std::optional<size_t> layer_;
  std::vector<size_t> heads_;
  std::vector<size_t> positions_;
};

struct Plot {
  const char* file_name;
  std::string (*draw)(const Findings& findings);
};
constexpr Plot kPlots[] = {{"attention.svg", attention_plot},
                           {"persistence.svg", persistence_plot},
                           {"error.svg", error_plot}};

void fill(OutputFile& file, std::string_view text) {
  file.write(std::as_bytes(std::span(text)));
  file.sync();
}

// They are opened before the work, so that a bad path fails early.
class ReportFiles {
 public:
  // Either may be empty. The folder is made if need be.
  ReportFiles(const std::filesystem::path& page, const std::filesystem::path& plot_folder) {
    if (!plot_folder.empty()) {
      std::error_code error;
      std::filesystem::create_directories(plot_folder, error);
      if (error) throw Failure("cannot make " + plot_folder.string() + ": " + error.message());
      for (const Plot& plot : kPlots) plots_.emplace_back(plot_folder / plot.file_name);
    }
    if (!page.empty()) page_.emplace(page);
  }

  // No file is replaced until all are on the disk.
  void write(const Findings& findings, const Subject& subject) {
    for (size_t i = 0; i < plots_.size(); ++i) fill(plots_[i], kPlots[i].draw(findings));
    if (page_) fill(*page_, html_page(findings, subject));
    for (OutputFile& plot : plots_) plot.commit();
    if (page_) page_->commit();
  }

 private:
  std::optional<OutputFile> page_;
  std::deque<OutputFile> plots_;
};

struct AnalyzeFlags {
  SampleFlags sample;
  std::string page;
  std::string plot_folder;
  bool json = false;
  MapFlags maps;
  EngineFlags engine;
};

void check_usage(const AnalyzeFlags& given) {
  if (const char* policy = given.engine.options.policy; policy && !find_policy(policy)->evicts()) {
    throw UsageError("--policy none evicts nothing, so there is no loss to analyze");
  }
  if (given.engine.limits_memory()) {
    throw UsageError(
        "the analysis holds several caches, which --memory cannot bound; use --kv-memory");
  }
  if (std::error_code ignored;
      std::filesystem::equivalent(given.sample.file, given.page, ignored)) {
    throw UsageError("-o would replace the text that -f names");
  }
}

void read_through(std::span<const Token> tokens, const LoadedEngine& engine, Analyzer& analyzer) {
  Progress progress;
  for (size_t read = 0; read < tokens.size();) {
    // It is in the logits that the engine finds numbers that are not finite.
    const Run run{
        &engine.sequence(),
        tokens.subspan(read, std::min({engine->chunk(), tokens.size() - read, analyzer.prepare()})),
        Logits::last};
    check(engine->forward({&run, 1}, &analyzer));
    analyzer.advance(run.tokens.size());
    read += run.tokens.size();
    progress.show(read, tokens.size(), "%zu of %zu tokens", read, tokens.size());
    throw_if_interrupted();
  }
}

std::string name_of(const Model& model) {
  const Result<std::string_view> name = model.gguf().string("general.name");
  return name.ok() ? std::string(*name)
                   : formatted("A model of %zu layers and width %zu", model.shape().layers,
                               model.shape().width);
}

void analyze(AnalyzeFlags& given) {
  check_usage(given);
  require_replaceable(given.page, FileKind::other);
  given.engine.choose_kernels();
  given.sample.open();
  const Model model = open_model(given.engine.model_name());
  const Shape& shape = model.shape();
  EngineOptions options = options_for_tokens(given.engine, model, 1, /*all_logits=*/false);
  // Beyond the model's reach, a cache that holds everything is no standard to measure against.
  given.sample.fit_to(reach_of(shape));
  EngineOptions full = options;
  full.cache = full_cache(given.sample.max());
  const LoadedEngine engine(model, full);
  const std::vector<Token> tokens = given.sample.read(*engine, 2);
  // Slots that a head could never fill would count toward B, and keep nothing.
  options.cache.horizon = options.cache.horizon.value_or(std::max(tokens.size(), kMinBudget));

  options.weights = &engine->weights();
  require_further_room(options, Analyzer::bytes(shape, options.cache, tokens.size()),
                       "the analysis");
  Analyzer analyzer(shape, options,
                    {.tokens = tokens.size(),
                     .pinned = given.engine.keep(),
                     .maps = given.maps.maps_for(shape, tokens.size())});
  ReportFiles files(given.page, given.plot_folder);
  read_through(tokens, engine, analyzer);
  const Findings findings = analyzer.findings();

  std::vector<std::string_view> pieces(tokens.size());
  std::ranges::transform(tokens, pieces.begin(),
                         [&](Token token) { return engine->tokenizer().piece(token); });
  const std::string text_name = given.sample.file == "-"
                                    ? "standard input"
                                    : std::filesystem::path(given.sample.file).filename();
  files.write(findings, {.model = name_of(model), .text = text_name, .pieces = pieces});
  std::fputs((given.json ? json_report(findings) : plain_report(findings)).c_str(), stdout);
}

Action declare_analyze(Flags& flags) {
  const auto given = std::make_shared<AnalyzeFlags>();
  given->sample.declare(flags);
  flags.text("-o,--output", "FILE", given->page, "Write an HTML page with the plots and the text");
  flags.text("--plots", "FOLDER", given->plot_folder,
             "Write attention.svg, persistence.svg and error.svg into FOLDER");
  flags.toggle("--json", given->json, "Print the results as one JSON object");
  given->maps.declare(flags);
  given->engine.declare(flags);
  return [given] { analyze(*given); };
}

}  // namespace

const Command kAnalyzeCommand{
    "analyze", "Show where attention goes, and which tokens the KV cache keeps",
    "Shows which tokens a model attends to, whether they stay important, how much eviction\n"
    "changes the outputs of attention, and which tokens the KV cache holds at the end.\n\n"
    "  shears analyze -f book.txt --tokens 2048 -c 416 -o report.html",
    declare_analyze};

}  // namespace shears
