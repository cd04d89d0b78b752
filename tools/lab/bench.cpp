// shears bench: the speed of prompts and of decoding, with llama-bench's flags and fields.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "runtime/base/system/team.h"
#include "tools/lab/commands.h"
#include "tools/lab/machine.h"
#include "tools/lab/measure/laid_out.h"
#include "tools/lab/measure/loaded_engine.h"
#include "tools/support/engine/engine_flags.h"
#include "tools/support/files/json.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

struct BenchFlags {
  std::vector<size_t> prompts{512};
  std::vector<size_t> generations{128};
  std::vector<size_t> depths{0};
  size_t repetitions = 5;
  bool json = false;
  bool report = false;
  EngineFlags engine;
};

// The most that the machine did in a second.
struct Peaks {
  double read_bytes = 0;
  double multiply_adds = 0;  // Zero if no test is limited by them.
};

// One of `prompt` and `generated` is zero.
struct Test {
  size_t prompt;
  size_t generated;
  size_t depth;
  std::vector<double> speeds{};         // Tokens a second.
  std::vector<double> token_seconds{};  // Of each decoded token, in rising order.
  double read_bytes = 0;                // For each decoded token.
  double multiply_adds = 0;             // Of integers, for each token of a prompt.

  double mean() const {
    return std::accumulate(speeds.begin(), speeds.end(), 0.0) / static_cast<double>(speeds.size());
  }
  double deviation() const {
    double squares = 0;
    for (const double speed : speeds) squares += std::pow(speed - mean(), 2);
    return std::sqrt(squares / std::max(1.0, static_cast<double>(speeds.size() - 1)));
  }
  double share_of(const Peaks& peaks) const {
    if (generated > 0) return mean() * read_bytes / peaks.read_bytes;
    return multiply_adds > 0 ? mean() * multiply_adds / peaks.multiply_adds : 0;
  }
  // A percentile, by nearest rank.
  double token_milliseconds(double share) const {
    const double rank = std::ceil(share * static_cast<double>(token_seconds.size()));
    return 1000 * token_seconds[static_cast<size_t>(rank) - 1];
  }
};

std::vector<Test> list_tests(const BenchFlags& given) {
  std::vector<Test> tests;
  for (const size_t depth : given.depths) {
    for (const size_t prompt : given.prompts) {
      if (prompt > 0) tests.push_back({prompt, 0, depth});
    }
    for (const size_t generated : given.generations) {
      if (generated > 0) tests.push_back({0, generated, depth});
    }
  }
  if (tests.empty()) throw UsageError("-p and -n are both 0, so there is nothing to measure");
  return tests;
}

// Those of a prompt's token with the layers' quantized weights. Attention and the output are left
// out.
double integer_multiply_adds(const Model& model) {
  uint64_t sum = 0;
  for_each_tensor(model.architecture(), model.shape(), model.tied(), [&](const TensorPlace& place) {
    if (place.is_bias || !place.spec().per_layer() ||
        place.layer >= model.shape().unshared_layers())
      return;
    const Tensor tensor = model.tensor(place.role, place.layer);
    if (is_quantized(tensor.type)) sum += uint64_t{tensor.rows} * tensor.columns;
  });
  return static_cast<double>(sum);
}

constexpr int kPasses = 9;
constexpr size_t kPieceWords = 1 << 14;
constexpr size_t kPeakCallsPerThread = 512;

template <class Work>
double best_items_per_second(size_t threads, size_t items, Work work) {
  LaidOut<Team> team(threads);
  check(team->start());
  double best = 0;
  for (int pass = 0; pass < kPasses; ++pass) {
    const Stopwatch watch;
    team->run([&](Worker& worker) { worker.share(items, work); });
    best = std::max(best, static_cast<double>(items) / watch.seconds());
    throw_if_interrupted();
  }
  return best;
}

double peak_read_bytes(std::span<const std::byte> bytes, const EngineOptions& options) {
  constexpr size_t kPieceBytes = kPieceWords * sizeof(int32_t);
  const auto* words = reinterpret_cast<const int32_t*>(bytes.data());
  const auto read = [&](size_t i) {
    options.kernels->peak_read(words + i * kPieceWords, kPieceWords);
  };
  return kPieceBytes * best_items_per_second(options.threads, bytes.size() / kPieceBytes, read);
}

// Of 8-bit integers.
double peak_multiply_adds(const EngineOptions& options) {
  const std::vector<int32_t> ones(kPeakQuads, 0x01010101);
  const auto peak_macs = [&](size_t) {
    std::array<int32_t, kPanelRows> sums{};
    options.kernels->peak_macs(ones.data(), ones.data(), sums.data());
  };
  return kPanelRows * kPeakQuads * kQuad *
         best_items_per_second(options.threads, options.threads * kPeakCallsPerThread, peak_macs);
}

class Bench {
 public:
  Bench(const Model& model, const EngineOptions& options)
      : model_(model),
        options_(options),
        engine_(model, options),
        multiply_adds_(integer_multiply_adds(model)),
        tokens_(options.chunk) {}

  void run(Test& test, size_t repetitions) {
    for (size_t repetition = 0; repetition <= repetitions; ++repetition) {
      progress_.show(repetition, repetitions + 1, "-p %zu -n %zu -d %zu", test.prompt,
                     test.generated, test.depth);
      go_to_depth(test.depth);
      // The first is a short warm-up.
      const size_t max = repetition == 0 ? options_.chunk : SIZE_MAX;
      const Stopwatch watch;
      read(engine_.sequence(), std::min(test.prompt, max));
      for (size_t i = 0; i < std::min(test.generated, max / 16); ++i) {
        const Stopwatch token;
        read(engine_.sequence(), 1);
        if (repetition > 0) test.token_seconds.push_back(token.seconds());
      }
      const auto tokens = static_cast<double>(test.prompt + test.generated);
      if (repetition > 0) test.speeds.push_back(tokens / watch.seconds());
    }
    progress_.erase();
    std::ranges::sort(test.token_seconds);
    test.read_bytes = bytes_read_at(test.depth + test.generated / 2);
    test.multiply_adds = multiply_adds_;
  }

  // Reading is timed on the very memory that decoding reads, unless ASan has put gaps in it.
  void raise(Peaks& peaks, const Test& test) const {
    const std::span<const std::byte> bytes =
        options_.repack && Arena::kGap == 0 ? engine_.block() : model_.file().bytes();
    peaks.read_bytes = std::max(peaks.read_bytes, peak_read_bytes(bytes, options_));
    if (test.prompt == 0 || multiply_adds_ == 0) return;
    peaks.multiply_adds = std::max(peaks.multiply_adds, peak_multiply_adds(options_));
  }

 private:
  // Reads random tokens, and draws the one after the last with the default sampler.
  void read(Sequence& conversation, size_t count) {
    while (count > 0) {
      const std::span<Token> chunk = std::span(tokens_).first(
          std::min({count, tokens_.size(), engine_->max_tokens(conversation)}));
      for (Token& token : chunk) token = static_cast<Token>(random_() % model_.shape().vocabulary);
      count -= chunk.size();
      const Run run{&conversation, chunk, count == 0 ? Logits::deferred : Logits::none};
      check(engine_->forward({&run, 1}));
      if (count == 0) unwrap(engine_->sample(conversation));
      throw_if_interrupted();
    }
  }

  // A second conversation keeps the depth, so that it is read only once.
  void go_to_depth(size_t depth) {
    Sequence& saved = engine_.sequence(depth == 0 ? 0 : 1);
    if (saved.cache().position() > depth) saved.cache().clear();
    check(saved.cache().pin(options_.cache.max_pinned));
    read(saved, depth - static_cast<size_t>(saved.cache().position()));
    engine_.sequence().copy_from(saved);
  }

  // Every weight but the embeddings that are only looked up and the low plane of an output matrix,
  // all recurrent state, and every slot in use.
  double bytes_read_at(size_t position) const {
    const Plan& plan = engine_.footprint().plan;
    uint64_t bytes = plan.bytes(Category::weights) + (options_.repack ? 0 : plan.mapped_bytes) +
                     engine_.sequence().cache().recurrent().all().size_bytes();
    if (!model_.tied()) bytes -= model_.tensor(Role::embedding).bytes.size();
    if (const Matrix& output = engine_->weights().output; output.has_planes()) {
      bytes -= output.panels() * output.columns() / kBlockColumns * sizeof(LowBlock);
    }
    for (const Head& head : engine_.sequence().cache().heads()) {
      Head::for_each_bank(head, [&](const Bank& bank, size_t) {
        bytes += bank.bytes().size() / bank.slots() * std::min(position, bank.slots());
      });
    }
    return static_cast<double>(bytes);
  }

  const Model& model_;
  EngineOptions options_;
  LoadedEngine engine_;
  double multiply_adds_;
  std::vector<Token> tokens_;
  std::minstd_rand random_;
  Progress progress_;
};

void print_json(const std::vector<Test>& tests, const EngineOptions& options, const Peaks& peaks) {
  auto json = nlohmann::ordered_json::array();
  for (const Test& test : tests) {
    json.push_back({{"n_prompt", test.prompt},
                    {"n_gen", test.generated},
                    {"n_depth", test.depth},
                    {"n_threads", options.threads},
                    {"avg_ts", test.mean()},
                    {"stddev_ts", test.deviation()},
                    {"samples_ts", test.speeds},
                    {"isa", options.kernels->isa},
                    {"kernels", options.kernels->name},
                    {"read_bytes_per_second", peaks.read_bytes}});
    if (test.generated > 0) {
      json.back()["bandwidth_share"] = test.share_of(peaks);
      json.back()["median_token_ms"] = test.token_milliseconds(0.5);
      json.back()["p99_token_ms"] = test.token_milliseconds(0.99);
    } else if (test.multiply_adds > 0) {
      json.back()["multiply_adds_per_second"] = peaks.multiply_adds;
      json.back()["multiply_add_share"] = test.share_of(peaks);
    }
  }
  std::puts(dump_json(json, JsonStyle::indented).c_str());
}

void print_table(const std::vector<Test>& tests, const EngineOptions& options, const Peaks& peaks) {
  std::printf("%s kernels with -t %zu can read %.1f GB/s", options.kernels->name, options.threads,
              peaks.read_bytes / 1e9);
  if (peaks.multiply_adds > 0) {
    std::printf(" or do %.0f G multiply-adds a second", peaks.multiply_adds / 1e9);
  }
  std::puts("\n");
  std::puts("| Test   | Tokens |   Depth |   Tokens a second | Of the limit |  p50 ms |  p99 ms |");
  std::puts("|--------|-------:|--------:|------------------:|-------------:|--------:|--------:|");
  for (const Test& test : tests) {
    std::printf("| %-6s | %6zu | %7zu | %8.1f ± %6.1f |", test.prompt > 0 ? "prompt" : "decode",
                test.prompt + test.generated, test.depth, test.mean(), test.deviation());
    if (const double share = test.share_of(peaks); share > 0) {
      std::printf(" %11.0f%% |", 100 * share);
    } else {
      std::printf(" %12s |", "");
    }
    if (test.generated > 0) {
      std::printf(" %7.2f | %7.2f |\n", test.token_milliseconds(0.5),
                  test.token_milliseconds(0.99));
    } else {
      std::printf(" %7s | %7s |\n", "", "");
    }
  }
}

// It comes right after the tests, so the temperature is that under load.
void print_report(const Model& model) {
  const Result<std::string_view> title = model.gguf().string("general.name");
  const Tensor weights = model.tensor(Role::up, 0);
  std::printf(
      "\n- Shears: %s\n- Model: %s, %s, %zu bytes\n", shears_version(),
      dump_json(nlohmann::json(title.ok() ? *title : model.architecture().gguf_name)).c_str(),
      format_of(weights.type).name, model.file().bytes().size());
  for (const auto& [name, value] : describe_machine()) {
    std::printf("- %s: %s\n", name.c_str(), value.c_str());
  }
}

void measure(BenchFlags& given) {
  constexpr size_t kReportedDepth = 2048;
  if (given.report && given.json)
    throw UsageError("--report is written in Markdown, so leave out --json");
  std::vector<Test> tests = list_tests(given);
  given.engine.choose_kernels();
  const Model model = open_model(given.engine.model_name());
  if (given.report && given.depths == BenchFlags().depths && model.shape().rope) {
    given.depths.push_back(kReportedDepth);
    tests = list_tests(given);
  }
  const size_t sequences = std::ranges::max(given.depths) > 0 ? 2 : 1;
  const EngineOptions options =
      options_for_tokens(given.engine, model, sequences, /*all_logits=*/false);

  Bench bench(model, options);
  Peaks peaks;
  bench.raise(peaks, tests.front());
  for (Test& test : tests) {
    bench.run(test, given.repetitions);
    bench.raise(peaks, test);
  }
  (given.json ? print_json : print_table)(tests, options, peaks);
  if (given.report) print_report(model);
}

Action declare_bench(Flags& flags) {
  const auto given = std::make_shared<BenchFlags>();
  flags.counts("-p,--n-prompt", given->prompts, "The prompt lengths to prefill, in tokens");
  flags.counts("-n,--n-gen", given->generations, "The numbers of tokens to decode");
  flags.counts("-d,--n-depth", given->depths,
               "The numbers of tokens that are already in the context when a test begins");
  flags.count("-r,--repetitions", given->repetitions, 1, limits::kRepetitions,
              "Number of times to run each test");
  flags.custom("-o,--output", "FORMAT", "The output format: md (Markdown; the default) or json",
               [given](const std::string& value) {
                 if (value != "md" && value != "json")
                   throw UsageError("the formats are md and json");
                 given->json = value == "json";
               });
  flags.toggle("--json", given->json, "Print the results as JSON, as -o json does");
  flags.toggle("--report", given->report,
               "Also describe this machine, and measure at context depths 0 and 2048 unless -d "
               "names others");
  given->engine.declare(flags);
  return [given] { measure(*given); };
}

}  // namespace

const Command kBenchCommand{
    "bench", "Measure the speed of prefill and decode",
    "Times prefill and decode on random tokens. Each speed is also shown as a share of the\n"
    "hardware's limit, which is how fast the same threads can multiply integers (for\n"
    "prefill) or read the weights from memory (for decode) when they do nothing else.\n\n"
    "  shears bench -p 512 -n 128 -d 0,4096",
    declare_bench};

}  // namespace shears
