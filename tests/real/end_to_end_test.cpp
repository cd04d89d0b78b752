// One real model, from the hub to its answers.
#include "tests/real/real_model.h"
#include "tests/support/mentions.h"

namespace shears {
namespace {

const std::string kPassage =
    "The ferry left the harbour at a quarter past six, before the fog had lifted. Most of the "
    "passengers stayed below, where the tea was, but the old surveyor stood at the rail with her "
    "notebook open and counted the buoys as they passed. She had drawn this channel forty years "
    "ago, and she wanted to know how far the sand had moved. By the time the island came into "
    "view she had filled three pages, and the captain, who had been watching from the bridge, "
    "sent a boy down to ask whether he ought to be worried.";

const std::string& model() {
  static const std::string path = pull_real_model("q8_0");
  return path;
}

TEST_CASE("it answers a question, and ends its turn") {
  const auto json = json_from(
      {"run", "-p", "What is the capital of France?", "--temp", "0", "-n", "200"}, model());
  check_mentions(json["text"], "Paris");
  CHECK(json["stop_reason"] == "eos");
}

TEST_CASE("its perplexity is near that of transformers in float32") {
  const auto json = json_from({"perplexity", "-f", "-", "--score-from", "1"}, model(), kPassage);
  CHECK(json["scored"] == 110);
  CHECK(json["perplexity"].get<double>() == doctest::Approx(28.745).epsilon(0.02));
}

TEST_CASE("it still knows its system prompt after ten times its budget") {
  std::string document;
  for (int i = 0; i < 12; ++i) document += kPassage + "\n\n";
  const auto json =
      json_from({"run", "-c", "128", "--temp", "0", "-n", "30", "-sys",
                 "The password is Marmalade.", "-f", "-", "-p", "What is the password?"},
                model(), document);
  CHECK(json["prompt_tokens"] > 1280);
  CHECK(json["evicted"] > 1280 - 2 * 128);
  check_mentions(json["text"], "Marmalade");
}

TEST_CASE(
    "its built-in profile is found, and a question finds a fact that is long past the budget") {
  CHECK(json_from({"plan"}, model())["profile"] == "calibrated");
  std::string document = kPassage + " The pass key is 58214. Remember it: 58214 is the pass key.";
  for (int i = 0; i < 20; ++i) document += "\n\n" + kPassage;
  std::vector<std::string> arguments = {
      "run", "-c", "416", "--temp", "0", "-n", "24", "-f", "-", "-p", "What is the pass key?"};
  check_mentions(json_from(arguments, model(), document)["text"], "58214");
  arguments.insert(arguments.end(), {"--ask-after", "--profile", "uniform"});
  check_mentions(json_from(arguments, model(), document)["text"], "58214");
  arguments.insert(arguments.end(), {"--recall", "off"});
  CHECK(json_from(arguments, model(), document)["text"].get<std::string>().find("58214") ==
        std::string::npos);
}

TEST_CASE("peak memory is within the plan, and near it") {
  const double planned = json_from({"plan", "-c", "512"}, model())["total_bytes"];
  const Outcome outcome =
      run_program({.arguments = {"run", "-m", model(), "-c", "512", "-p", "Hello", "-n", "4"}});
  REQUIRE(outcome.status == 0);
  const double share = static_cast<double>(outcome.peak_resident_bytes) / planned;
  CHECK(share <= 1);
  CHECK(share >= 0.93);
}

TEST_CASE("peak memory is within 17 MiB of the weights and the cache") {
  const auto plan = json_from({"plan", "-t", "2"}, model());
  const Outcome outcome =
      run_program({.arguments = {"run", "-m", model(), "-t", "2", "-p", "Hello", "-n", "4"}});
  REQUIRE(outcome.status == 0);
  const uint64_t weights = plan["weights_bytes"];
  const uint64_t cache = plan["kv_bytes"];
  CHECK(outcome.peak_resident_bytes <= weights + cache + (17 << 20));
}

}  // namespace
}  // namespace shears
