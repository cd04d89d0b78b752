// shears bench: the speed of prompts and of decoding, with llama-bench's flags and fields.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "tools/cli/console.h"
#include "tools/cli/failure.h"
#include "tools/cli/interrupt.h"
#include "tools/commands/commands.h"
#include "tools/engine/bandwidth.h"
#include "tools/engine/engine_flags.h"
#include "tools/engine/loaded_engine.h"

namespace shears {
namespace {

struct BenchFlags {
  std::vector<size_t> prompts{512};
  std::vector<size_t> generations{128};
  std::vector<size_t> depths{0};
  size_t repetitions = 5;
  bool json = false;
  EngineFlags engine;
};

// One of `prompt` and `generated` is zero.
struct Test {
  size_t prompt;
  size_t generated;
  size_t depth;
  std::vector<double> speeds{};         // Tokens a second.
  std::vector<double> token_seconds{};  // Of each decoded token, in rising order.
  double read_bytes = 0;                // For each decoded token.

  double mean() const {
    return std::accumulate(speeds.begin(), speeds.end(), 0.0) / static_cast<double>(speeds.size());
  }
  double deviation() const {
    double squares = 0;
    for (const double speed : speeds) squares += std::pow(speed - mean(), 2);
    return std::sqrt(squares / std::max(1.0, static_cast<double>(speeds.size() - 1)));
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

class Bench {
 public:
  Bench(const Model& model, const EngineOptions& options)
      : model_(model), options_(options), engine_(model, options), tokens_(options.chunk) {}

  void run(Test& test, size_t repetitions) {
    for (size_t repetition = 0; repetition <= repetitions; ++repetition) {
      progress_.show(repetition, repetitions + 1, "-p %zu -n %zu -d %zu", test.prompt,
                     test.generated, test.depth);
      go_to_depth(test.depth);
      // The first is a short warm-up.
      const size_t most = repetition == 0 ? options_.chunk : SIZE_MAX;
      const Stopwatch watch;
      read(engine_.conversation(), std::min(test.prompt, most));
      for (size_t i = 0; i < std::min(test.generated, most / 16); ++i) {
        const Stopwatch token;
        read(engine_.conversation(), 1);
        if (repetition > 0) test.token_seconds.push_back(token.seconds());
      }
      const auto tokens = static_cast<double>(test.prompt + test.generated);
      if (repetition > 0) test.speeds.push_back(tokens / watch.seconds());
    }
    progress_.erase();
    std::ranges::sort(test.token_seconds);
    test.read_bytes = bytes_read_at(test.depth + test.generated / 2);
  }

  // Over the very memory that decoding reads.
  double read_bandwidth() const {
    return measure_read_bandwidth(options_.repack ? engine_.block() : model_.file().bytes(),
                                  options_);
  }

 private:
  // Reads random tokens, and predicts the one after the last.
  void read(Conversation& conversation, size_t count) {
    while (count > 0) {
      const std::span<Token> chunk = std::span(tokens_).first(std::min(count, tokens_.size()));
      for (Token& token : chunk) token = static_cast<Token>(random_() % model_.shape().vocabulary);
      count -= chunk.size();
      const Run run{&conversation, chunk, count == 0 ? Logits::last : Logits::none};
      check(engine_->forward({&run, 1}));
      throw_if_interrupted();
    }
  }

  // A second conversation keeps the depth, so that it is read only once.
  void go_to_depth(size_t depth) {
    Conversation& saved = engine_.conversation(depth == 0 ? 0 : 1);
    if (saved.cache().position() > depth) saved.cache().clear();
    check(saved.cache().pin(options_.cache.max_pinned));
    read(saved, depth - static_cast<size_t>(saved.cache().position()));
    engine_.conversation().copy_from(saved);
  }

  // Every weight but an embedding that is only looked up, and every slot in use.
  double bytes_read_at(size_t position) const {
    const Plan& plan = engine_.footprint().plan;
    uint64_t bytes = plan.bytes(Category::weights) + plan.mapped_bytes;
    if (!model_.tied()) bytes -= model_.tensor(Role::embedding).bytes.size();
    const Budget budget = unwrap(Budget::split(model_.shape(), options_.cache));
    for (size_t layer = 0; layer < model_.shape().layers; ++layer) {
      for (size_t head = 0; head < model_.shape().kv_heads; ++head) {
        const HeadLayout layout = budget.layout(layer, head);
        bytes += layout.bytes() / layout.slots * std::min(position, layout.slots);
      }
    }
    return static_cast<double>(bytes);
  }

  const Model& model_;
  EngineOptions options_;
  LoadedEngine engine_;
  std::vector<Token> tokens_;
  std::minstd_rand random_;
  Progress progress_;
};

void print_json(const std::vector<Test>& tests, const EngineOptions& options, double bandwidth) {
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
                    {"read_bytes_per_second", bandwidth}});
    if (test.generated == 0) continue;
    json.back()["bandwidth_share"] = test.mean() * test.read_bytes / bandwidth;
    json.back()["median_token_ms"] = test.token_milliseconds(0.5);
    json.back()["p99_token_ms"] = test.token_milliseconds(0.99);
  }
  std::puts(json.dump(2).c_str());
}

void print_table(const std::vector<Test>& tests, const EngineOptions& options, double bandwidth) {
  std::printf("%s kernels, %zu threads, which read %.1f GB/s\n\n", options.kernels->name,
              options.threads, bandwidth / 1e9);
  std::puts("| Test   | Tokens |   Depth |   Tokens a second | Of bandwidth |  p50 ms |  p99 ms |");
  std::puts("|--------|-------:|--------:|------------------:|-------------:|--------:|--------:|");
  for (const Test& test : tests) {
    std::printf("| %-6s | %6zu | %7zu | %8.1f ± %6.1f |", test.prompt > 0 ? "prompt" : "decode",
                test.prompt + test.generated, test.depth, test.mean(), test.deviation());
    if (test.generated > 0) {
      std::printf(" %11.0f%% | %7.2f | %7.2f |\n", 100 * test.mean() * test.read_bytes / bandwidth,
                  test.token_milliseconds(0.5), test.token_milliseconds(0.99));
    } else {
      std::printf(" %12s | %7s | %7s |\n", "", "", "");
    }
  }
}

void measure(BenchFlags& given) {
  std::vector<Test> tests = list_tests(given);
  given.engine.choose_kernels();
  if (std::ranges::max(given.depths) > 0) given.engine.options.conversations = 2;
  const Model model = given.engine.open_model();
  const EngineOptions options = given.engine.options_for(model);

  Bench bench(model, options);
  double bandwidth = bench.read_bandwidth();
  for (Test& test : tests) {
    bench.run(test, given.repetitions);
    bandwidth = std::max(bandwidth, bench.read_bandwidth());
  }
  (given.json ? print_json : print_table)(tests, options, bandwidth);
}

Action declare(Flags& flags) {
  const auto given = std::make_shared<BenchFlags>();
  flags.counts("-p,--n-prompt", given->prompts, "Lengths of prompts to read");
  flags.counts("-n,--n-gen", given->generations, "Numbers of tokens to decode");
  flags.counts("-d,--n-depth", given->depths, "Tokens already read when a test begins");
  flags.count("-r,--repetitions", given->repetitions, 1, 1'000'000, "Runs of each test");
  flags.custom("-o,--output", "FORMAT", "md (default) or json", [given](const std::string& value) {
    if (value != "md" && value != "json") throw UsageError("the formats are md and json");
    given->json = value == "json";
  });
  flags.toggle("--json", given->json, "The same as -o json");
  given->engine.declare(flags);
  return [given] { measure(*given); };
}

}  // namespace

const Command kBenchCommand{
    "bench", "Measure the speed of prompts and of decoding",
    "Times prompts and decoding on random tokens. Decoding reads every weight for each token,\n"
    "so it is also shown as a share of the speed at which the same threads merely read them.\n\n"
    "  shears bench -p 512 -n 128 -d 0,4096",
    declare};

}  // namespace shears
