// The quality figures of docs/quality.md, on books that are not part of the project.
#include <filesystem>

#include "tests/real/real_model.h"

namespace shears {
namespace {

std::string book_path(const std::string& book) {
  std::string path = SHEARS_BOOKS "/pg19-" + book + ".txt";
  if (!std::filesystem::exists(path)) skip("there is no " + path + "; set SHEARS_BOOKS in CMake");
  return path;
}

nlohmann::json perplexity_of(const std::string& book, std::vector<std::string> arguments) {
  const std::string path = book_path(book);
  static const std::string model = pull_real_model("f16");
  arguments.insert(arguments.begin(), {"perplexity", "-f", path, "--skip-bytes", "10000"});
  return json_from(arguments, model);
}

TEST_CASE("with nothing evicted, perplexity is that of transformers in float32") {
  const auto json = perplexity_of(
      "4047", {"--tokens", "2048", "-c", "2048", "--policy", "none", "-ctk", "f16", "-ctv", "f16"});
  CHECK(std::abs(json["perplexity"].get<double>() / 22.56 - 1) < 0.003);
}

TEST_CASE("so is GPT-2's, and it has a profile") {
  const std::string path = book_path("4047");
  const std::string model = pull_real_model("f16", "openai-community/gpt2");
  const auto json = json_from(
      {"perplexity", "-f", path, "--policy", "none", "-ctk", "f16", "-ctv", "f16"}, model);
  CHECK(std::abs(json["perplexity"].get<double>() / 20.669 - 1) < 0.003);
  CHECK(json_from({"plan", "-c", "208"}, model)["profile"] == "calibrated");
}

TEST_CASE("with a fifth of the slots, counts lose far less than a window does") {
  const auto mean_kl = [](const char* policy) {
    double sum = 0;
    for (const char* book : {"4047", "9931"}) {
      sum += perplexity_of(book, {"--tokens", "2048", "-c", "416", "--profile", "uniform", "--kl",
                                  "--policy", policy})["kl"]
                 .get<double>();
    }
    return sum / 2;
  };
  const double counts = mean_kl("scissorhands");
  CHECK(counts <= 0.034);
  CHECK(counts <= 0.55 * mean_kl("window"));
}

TEST_CASE("a fifth and a twentieth of the cache keep the model's quality, with no profile too") {
  const std::pair<const char*, double> limits[] = {
      {"-c 410 -ctk f16 -ctv f16", 0.012},
      {"--kv-memory 9437184", 0.004},
      {"--kv-memory 2359296", 0.020},
      {"-c 410 -ctk f16 -ctv f16 --profile none", 0.025},
      {"--kv-memory 2359296 --profile none", 0.045}};
  std::vector<std::string> arguments = {"--tokens", "2048", "--kl"};
  for (const auto& [flags, limit] : limits) arguments.insert(arguments.end(), {"--case", flags});
  std::array<double, std::size(limits)> kl{};
  for (const char* book : {"4047", "9931", "3754", "5962"}) {
    const auto json = perplexity_of(book, arguments);
    for (size_t i = 0; i < kl.size(); ++i) kl[i] += json["cases"][i]["kl"].get<double>() / 4;
  }
  for (size_t i = 0; i < kl.size(); ++i) CHECK(kl[i] <= limits[i].second);
}

TEST_CASE("at twice the trained context, perplexity holds") {
  const auto json =
      perplexity_of("4047", {"--tokens", "16384", "--score-from", "14336", "-c", "416"});
  CHECK(json["perplexity"] < 19);
}

}  // namespace
}  // namespace shears
