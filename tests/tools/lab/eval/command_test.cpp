// shears eval, as a user runs it.
#include "tests/tools/cli/tiny_program.h"
#include "tools/lab/eval/haystack.h"

namespace shears {
namespace {

struct Eval : TinyProgram {
  Eval() : TinyProgram(TinyModel({.shape = long_shape()})) {
    std::string items;
    for (int i = 0; i < 8; ++i) {
      items += nlohmann::json{{"goal", text_of(20 + 3 * static_cast<size_t>(i))},
                              {"sol1", std::to_string(i)},
                              {"sol2", "a thing"}}
                   .dump() +
               "\n";
    }
    write_file(folder / "dev.jsonl", items);
    write_file(folder / "dev-labels.lst", "0\n1\n1\n0\n0\n0\n1\n0\n");
    write_file(folder / "book.txt", text_of(3000));
  }

  static Shape long_shape() {
    Shape shape = kTinyShape;
    shape.trained_context = 512;
    return shape;
  }
  static Words with(Words words, const Words& more) {
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  Words piqa = {"eval", "-t", "1", "--task", "piqa", "-f", "dev.jsonl"};
  Words recall = {"eval", "-t", "1", "--task", "recall", "-f", "book.txt", "--cases", "2"};
};

TEST_CASE_FIXTURE(Eval, "a budget that holds everything scores as the full cache does") {
  const auto result = json(with(piqa, {"-c", "512", "-ctk", "f16", "-ctv", "f16"}));
  CHECK(result["items"] == 8);
  CHECK(result["shots"] == 5);
  CHECK(result["chance"] == 0.5);
  CHECK(result["headline"] == "acc_norm");
  for (const char* metric : {"acc", "acc_norm"}) {
    CHECK(result[metric]["budget"] == result[metric]["full"]);
    CHECK(result[metric]["agreement"] == 1);
    CHECK(result[metric]["interval"][1].get<double>() == doctest::Approx(0.277181));
  }
}

TEST_CASE_FIXTURE(Eval, "a size is for each prompt, however many choices it has") {
  const double slots = json({"plan", "--kv-memory", "16K"})["mean_slots"];
  CHECK(json(with(piqa, {"--kv-memory", "16K"}))["slots"].get<double>() == doctest::Approx(slots));
}

TEST_CASE_FIXTURE(Eval, "the share that was used is reported, and so is the least budget") {
  const auto bytes = json(with(piqa, {"--kv-share", "0.4"}));
  CHECK(bytes["kv_share"] <= 0.4);
  CHECK(bytes["kv_share"] > 0.3);
  CHECK(bytes["raised_items"] == 0);

  const Words min = with(piqa, {"--share", "0.05", "--items", "3"});
  CHECK(json(min)["slots"].get<double>() == doctest::Approx(32));
  check_mentions(run(min).out, "3 items got more than their share");
  check_mentions(run(min).out, "(headline)");
}

TEST_CASE_FIXTURE(Eval,
                  "recall gets the replies that run gives to the same document and question") {
  const Words shared = with(recall, {"--lengths", "320", "--share", "0.2", "--seed", "9"});
  const auto passing = json(shared)["results"][0];
  const auto after = json(with(shared, {"--ask", "after", "--no-full"}))["results"][0];
  CHECK(passing["slots"] == 64);
  CHECK(after["full"].is_null());
  CHECK(passing["budget"]["replies"] != after["budget"]["replies"]);

  const Model model = unwrap(Model::open((folder / "tiny.gguf").c_str()));
  TextCoder coder(model);
  TextInput book(folder / "book.txt");
  const Haystack haystack(coder, book);
  for (const size_t i : {0U, 1U}) {
    const RecallCase made =
        haystack.make_case({fact_kinds().data(), 320, i == 0 ? 0.25 : 0.75}, {9, i});
    write_file(folder / "case.txt", made.document);
    const auto check_same = [&](const nlohmann::json& side, const Words& cache) {
      const auto ran = json(with(
          {"run", "-t", "1", "-f", "case.txt", "-p", made.fact.question, "-n", "24", "--temp", "0"},
          cache));
      CHECK(side["replies"][i]["text"] == ran["text"]);
      CHECK(side["replies"][i]["prompt_tokens"] == ran["prompt_tokens"]);
      CHECK(side["replies"][i]["answer"] == made.fact.answer);
    };
    check_same(passing["budget"], {"-c", "64"});
    check_same(after["budget"], {"-c", "64", "--ask-after"});
    check_same(passing["full"], {"--policy", "none", "-ctk", "f16", "-ctv", "f16"});
  }
}

TEST_CASE_FIXTURE(Eval,
                  "recall has a row for each length and kind, and a full cache where it fits") {
  const Words words =
      with(recall, {"--lengths", "200,600", "--facts", "names,phrases", "-c", "48"});
  const auto results = json(words)["results"];
  REQUIRE(results.size() == 4);
  for (size_t i = 0; i < results.size(); ++i) {
    CHECK(results[i]["length"] == (i < 2 ? 200 : 600));
    CHECK(results[i]["facts"] == (i % 2 == 0 ? "names" : "phrases"));
    CHECK(results[i]["full"].is_null() == (i >= 2));
    CHECK(results[i]["budget"]["prompt_tps"] > 0);
  }
  check_mentions(run(words).out, "0/2       -     0/1       -     0/1       -");
}

TEST_CASE_FIXTURE(Eval, "a flag of another task gets a warning, and changes nothing") {
  const Outcome plain = run(piqa);
  const Outcome flagged = run(with(piqa, {"--cases", "3"}));
  CHECK(plain.err.find("warning") == std::string::npos);
  CHECK(flagged.out == plain.out);
  check_mentions(flagged.err, "warning: only the task recall uses");
  check_mentions(run(with(recall, {"--lengths", "200", "--shots", "1"})).err,
                 "warning: the task recall ignores");
}

TEST_CASE_FIXTURE(Eval, "eval refuses what it cannot measure, and says what to change") {
  check_refuses({"eval", "-f", "dev.jsonl"}, 2, "hellaswag, piqa, winogrande, mathqa, recall");
  check_refuses({"eval", "--task", "piqa"}, 2, "-f FILE");
  check_refuses(with(piqa, {"--share", "5"}), 2, "from 0 to 1");
  check_refuses(with(piqa, {"--shots", "8"}), 1, "has 8 items; --shots 8 needs 9");
  write_file(
      folder / "dev.jsonl",
      nlohmann::json{{"goal", text_of(2000)}, {"sol1", "a"}, {"sol2", "b"}, {"label", 0}}.dump());
  check_refuses(with(piqa, {"--shots", "0"}), 1, "dev.jsonl:1: the prompt has");

  check_refuses(with(recall, {"--labels", "x"}), 2, "only piqa");
  check_refuses(with(recall, {"--facts", "names,dates"}), 2, "'dates' is not one of");
  check_refuses(with(recall, {"--ask", "before"}), 2, "passing or after");
  check_refuses(with(recall, {"--lengths", "300,9000"}), 1, "the measurement needs 9000");
  check_refuses(with(recall, {"--lengths", "300", "--skip-bytes", "2900"}), 1,
                "the measurement needs 300");
  check_refuses(with(recall, {"--lengths", "10"}), 1, "raise --lengths");
}

// The tiny model's replies are noise, so a reply of its own serves as the right answer.
TEST_CASE_FIXTURE(Eval,
                  "squad asks as run does, after the document, by skimming and of the paragraph") {
  const std::string fact = "The keeper hid the brass key.";
  const std::string question = "Where is the brass key?";
  write_file(folder / "fact.txt", fact);
  write_file(folder / "all.txt", fact + "\n\n" + text_of(900) + ".");
  const auto reply_about = [&](const char* file) -> std::string {
    return json({"run", "-f", folder / file, "-p", question, "--ask-after", "--temp", "0", "-n",
                 "48", "-c", "256"})["text"];
  };
  const auto paragraph = [&](const std::string& text, const nlohmann::json& answers) {
    const nlohmann::json query = {{"question", question}, {"answers", answers}};
    return nlohmann::json{{"context", text}, {"qas", {query}}};
  };
  const nlohmann::json right = nlohmann::json::array({{{"text", reply_about("fact.txt")}}});
  const nlohmann::json skipped = {{"paragraphs", {paragraph("Other.", right)}}};
  const nlohmann::json article = {
      {"paragraphs",
       {paragraph(fact, right), paragraph(text_of(900) + ".", nlohmann::json::array())}}};
  write_file(folder / "squad.json",
             "\xef\xbb\xbf" + nlohmann::json{{"data", {skipped, article}}}.dump(1));
  const Words squad = {"eval", "--task", "squad", "-f", folder / "squad.json", "-c", "256"};

  const auto rows = json(with(squad, {"--skip-articles", "1"}))["results"];
  REQUIRE(rows.size() == 3);
  CHECK(rows[0]["replies"][0]["text"] == reply_about("all.txt"));
  CHECK(rows[0]["replies"][0]["recalled_tokens"] > 0);
  for (size_t way = 0; way < 3; ++way) {
    CHECK(rows[way]["questions"] == 1);
    CHECK(rows[way]["right"] == (way == 0 ? 0 : 1));
  }
  check_mentions(run(with(squad, {"--skip-articles", "2"})).err, "has no question with an answer");

  write_file(
      folder / "facts.json",
      R"({"facts": [{"said": "I own a zebra.", "question": "What do I own?", "answer": "zebra"}],
      "corrected": [{"said": "Tea is at 4.", "later": "Tea is at 5.", "question": "When is tea?", "answer": "at 5"}]})");
  const Words facts = {"eval", "--task", "facts",     "-f", folder / "facts.json",
                       "-c",   "128",    "--lengths", "300"};
  check_mentions(run(facts).err, "--talk");
  for (const char* mode : {"auto", "off"}) {
    const auto told =
        json(with(facts, {"--talk", folder / "squad.json", "--recall", mode}))["results"];
    REQUIRE(told.size() == 2);
    for (const auto& row : told) {
      CHECK(row["tokens"] > 400);
      CHECK((row["replies"][0]["recalled_tokens"] > 0) == (mode == std::string("auto")));
    }
  }
}

}  // namespace
}  // namespace shears
