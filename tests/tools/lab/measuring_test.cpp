// plan, perplexity and bench.
#include <cmath>

#include "tests/support/naive_decoder.h"
#include "tests/tools/cli/tiny_program.h"

namespace shears {
namespace {

TEST_CASE("the plan adds up, has a count for each head, and is the same for another machine") {
  const TinyProgram tiny;
  const auto plan = tiny.json({"plan", "-c", "100"});
  CHECK(plan["slots"] == nlohmann::json::parse("[[96, 96], [96, 96]]"));
  CHECK(plan["lossless_tokens"] == 96);
  uint64_t sum = 0;
  for (const auto& bytes : plan["block"]) sum += bytes.get<uint64_t>();
  CHECK(plan["block_bytes"] == sum);
  CHECK(plan["total_bytes"] == sum + plan["program_bytes"].get<uint64_t>());
  CHECK(plan["kv_bytes"] == plan["block"]["kv"]);
  CHECK(plan["weights_bytes"] == plan["block"]["weights"]);
  CHECK(tiny.json({"plan", "-c", "100", "--isa", "i8mm"}) == plan);
  CHECK(tiny.json({"run", "-c", "100", "-p", "hi", "-n", "0"})["total_bytes"] ==
        plan["total_bytes"]);
  Words asking = {"plan", "-sys", "Be brief.", "-f", "-", "-p", "who?", "-p", "why?", "-n", "0"};
  const auto larger = tiny.json(asking);
  asking[0] = "run";
  CHECK(tiny.json(asking, "A text.")["total_bytes"] == larger["total_bytes"]);
  check_mentions(tiny.run({"plan"}).out, "A full f16 cache");
}

TEST_CASE("a size gives the largest budget that fits it, up to -c") {
  const TinyProgram tiny;
  const auto plan = tiny.json({"plan", "-c", "128", "-ctk", "q8"});
  for (const auto& [flag, field] :
       {std::pair{"--kv-memory", "kv_bytes"}, std::pair{"--memory", "total_bytes"}}) {
    const uint64_t bytes = plan[field];
    const auto plan_for = [&, flag = flag](uint64_t size) {
      return tiny.json({"plan", flag, std::to_string(size), "-ctk", "q8", "-ctv", "q8"});
    };
    CHECK(plan_for(bytes) == plan);
    CHECK(plan_for(bytes - 1)["lossless_tokens"] == 112);
    CHECK(tiny.json({"plan", flag, "1.5G", "-c", "128", "-ctk", "q8"}) == plan);
    CHECK(tiny.json({"plan", flag, "1.5G", "-c", "100", "--policy", "none"})["mean_slots"] == 112);

    const auto pool = tiny.json({"plan", flag, std::to_string(bytes + (1 << 14))});
    CHECK(pool[field] <= bytes + (1 << 14));
    CHECK(pool["held_tokens"] > pool["lossless_tokens"]);
    const auto chosen = tiny.json({"plan", flag, std::to_string(bytes), "--profile", "uniform"});
    CHECK(chosen[field] <= bytes);
    CHECK(chosen["value_types"][1][1] == "q4");
    const uint64_t min =
        tiny.json({"plan", "-c", "32", "-ctk", "q6", "-ctv", "q4_0", "--history", "0"})[field];
    tiny.check_refuses({"plan", flag, "1K"}, 1, "needs " + std::to_string(min) + " bytes");
  }
}

TEST_CASE("perplexity is the naive decoder's, over exactly the tokens asked for") {
  const TinyProgram tiny;
  write_file(tiny.folder / "text.txt", text_of(400));
  std::vector<Token> tokens =
      nlohmann::json::parse(tiny.run({"tokenize"}, text_of(400).substr(30)).out);
  tokens.resize(100);
  const Model model = std::move(*Model::open((tiny.folder / "tiny.gguf").c_str()));
  const auto log_probabilities = [&](const PlainHead& head) {
    std::vector<double> all = naive_logits(model, tokens, std::vector(4, head));
    for (size_t row = 0; row < tokens.size(); ++row) {
      const auto logits =
          std::span(all).subspan(row * kTinyShape.vocabulary, kTinyShape.vocabulary);
      double sum = 0;
      for (const double logit : logits) sum += std::exp(logit);
      for (double& logit : logits) logit -= std::log(sum);
    }
    return all;
  };
  const std::vector<double> small = log_probabilities({"window", 32, 4, 256});
  const std::vector<double> full = log_probabilities({"none", 100, 0, 256});
  double loss = 0;
  double divergence = 0;
  for (size_t next = 37; next < 100; ++next) {
    const size_t row = (next - 1) * kTinyShape.vocabulary;
    loss -= small[row + tokens[next]] / 63;
    for (size_t i = row; i < row + kTinyShape.vocabulary; ++i) {
      divergence += std::exp(full[i]) * (full[i] - small[i]) / 63;
    }
  }

  const auto json =
      tiny.json({"perplexity",   "-f",     "text.txt", "--skip-bytes", "30",   "--tokens", "100",
                 "--score-from", "37",     "--kl",     "-b",           "16",   "-c",       "32",
                 "--policy",     "window", "-ctk",     "f32",          "-ctv", "f32"});
  CHECK(json["scored"] == 63);
  CHECK(json["perplexity"].get<double>() == doctest::Approx(std::exp(loss)).epsilon(1e-4));
  CHECK(json["kl"].get<double>() == doctest::Approx(divergence).epsilon(0.01));
  CHECK(json["top1_agreement"] < 1);
  CHECK(tiny.json({"perplexity", "-f", "text.txt", "--tokens", "101"})["scored"] == 51);
}

TEST_CASE("cases that share a reading get the figures that they get alone") {
  const TinyProgram tiny;
  const std::string text = text_of(300);
  const auto cases = tiny.json({"perplexity", "-f", "-", "--kl", "-c", "48", "--case",
                                "--policy h2o", "--case", "-c 32 -ctk q4"},
                               text)["cases"];
  CHECK(cases[0]["kl"] ==
        tiny.json({"perplexity", "-f", "-", "--kl", "-c", "48", "--policy", "h2o"}, text)["kl"]);
  CHECK(cases[1]["kl"] ==
        tiny.json({"perplexity", "-f", "-", "--kl", "-c", "32", "-ctk", "q4"}, text)["kl"]);
  tiny.check_refuses({"perplexity", "-f", "-", "--case", "-t 3"}, 2, "no flag -t");
  tiny.check_refuses({"perplexity", "-f", "-", "--kl", "--memory", "1G"}, 2, "--kv-memory");
}

TEST_CASE("perplexity refuses a text that is too short, and a range that is empty") {
  const TinyProgram tiny;
  write_file(tiny.folder / "text.txt", "abc");
  tiny.check_refuses({"perplexity", "-f", "text.txt", "--tokens", "64"}, 1, "gives 3 tokens");
  tiny.check_refuses({"perplexity", "-f", "text.txt", "--tokens", "3", "--score-from", "3"}, 2,
                     "--score-from");
  tiny.check_refuses({"perplexity"}, 2, "-f FILE");
}

TEST_CASE("against another file of the model, perplexity shows what the weights' rounding costs") {
  const TinyProgram tiny(TinyModel({.type = WeightType::q4_0}));
  TinyModel().save(tiny.folder / "floats.gguf");
  const std::string text = text_of(200);
  const auto against = [&](const char* file) {
    return tiny.json({"perplexity", "-f", "-", "-ctk", "f16", "-ctv", "f16", "--kl-model", file},
                     text);
  };
  CHECK(std::abs(against("tiny.gguf")["kl"].get<double>()) < 1e-6);
  const auto json = against("floats.gguf");
  CHECK(json["kl"] > 1e-3);
  CHECK(json["full_perplexity"] ==
        tiny.json({"perplexity", "-f", "-", "--kl", "-m", "floats.gguf"}, text)["full_perplexity"]);

  write_file(tiny.folder / "text.txt", text);
  Shape larger = kTinyShape;
  ++larger.vocabulary;
  TinyModel({.shape = larger}).save(tiny.folder / "other.gguf");
  tiny.check_refuses({"perplexity", "-f", "text.txt", "--kl-model", "other.gguf"}, 1,
                     "302 tokens, not 301");
  std::string swapped = read_file(tiny.folder / "floats.gguf");
  const size_t a = swapped.find(std::string_view("a\1\0\0\0\0\0\0\0b", 10));
  std::swap(swapped.at(a), swapped.at(a + 9));
  write_file(tiny.folder / "other.gguf", swapped);
  tiny.check_refuses({"perplexity", "-f", "text.txt", "--kl-model", "other.gguf"}, 1,
                     "token 100 differs");
  tiny.check_refuses({"perplexity", "-f", "text.txt", "--kl-model", "absent.gguf"}, 1,
                     "absent.gguf");
  tiny.check_refuses({"perplexity", "-f", "text.txt", "--kl-model", ""}, 2, "--kl-model");
}

TEST_CASE("OpenMP's binding of threads does not change how many there are by default") {
  const TinyProgram tiny;
  Invocation bound = tiny.invocation({"bench", "-p", "1", "-n", "0", "-r", "1", "--json"});
  const auto threads = [&] {
    return nlohmann::json::parse(run_program(bound).out)[0]["n_threads"];
  };
  const auto unbound = threads();
  bound.environment["OMP_PROC_BIND"] = "true";
  CHECK(threads() == unbound);
}

TEST_CASE("bench gives one row for each test, with llama-bench's fields") {
  const TinyProgram tiny;
  const auto rows =
      tiny.json({"bench", "-p", "40", "-n", "0,3", "-d", "0,300", "-r", "2", "-c", "32"});
  std::vector<std::array<int, 3>> tests;
  for (const auto& row : rows) {
    tests.push_back({row["n_prompt"], row["n_gen"], row["n_depth"]});
    CHECK(row["samples_ts"].size() == 2);
    CHECK(row["avg_ts"] > 0);
    CHECK((row.value("bandwidth_share", 0.0) > 0) == (row["n_gen"] > 0));
    CHECK((row.value("median_token_ms", 0.0) > 0) == (row["n_gen"] > 0));
    CHECK(row.value("p99_token_ms", 0.0) >= row.value("median_token_ms", 0.0));
  }
  CHECK(tests == std::vector<std::array<int, 3>>{{40, 0, 0}, {0, 3, 0}, {40, 0, 300}, {0, 3, 300}});
  tiny.check_refuses({"bench", "-p", "0", "-n", "0"}, 2, "nothing to measure");
}

TEST_CASE("bench's report has two depths, and describes the model and the machine") {
  const TinyProgram tiny;
  const std::string report = tiny.run({"bench", "--report", "-p", "0", "-n", "2", "-r", "1"}).out;
  for (const char* part :
       {"|       0 |", "|    2048 |", R"(- Model: "llama", f32, )", "- System: Linux"}) {
    check_mentions(report, part);
  }
  tiny.check_refuses({"bench", "--report", "--json"}, 2, "Markdown");
}

TEST_CASE("a prompt's share of the limit counts the layers' quantized weights, if there are any") {
  const Words bench = {"bench", "-p", "8", "-n", "0", "-r", "1"};
  CHECK_FALSE(TinyProgram().json(bench)[0].contains("multiply_add_share"));
  const auto row = TinyProgram(TinyModel({.type = WeightType::q8_0})).json(bench)[0];
  const double for_token = row["multiply_add_share"].get<double>() *
                           row["multiply_adds_per_second"].get<double>() /
                           row["avg_ts"].get<double>();
  CHECK(for_token == doctest::Approx(2 * 64 * (64 + 32 + 32 + 64 + 3 * 96)));
}

}  // namespace
}  // namespace shears
