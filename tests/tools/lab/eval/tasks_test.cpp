// Each layout of each task, against the texts that lm-evaluation-harness makes of it.
#include "tools/lab/eval/tasks.h"

#include "tests/support/mentions.h"
#include "tests/support/temp_folder.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

using Choices = std::vector<Choice>;

struct Files {
  std::vector<Item> read(const char* task, const std::string& text) const {
    write_file(folder / "dev.txt", text);
    return find_task(task)->read({folder / "dev.txt", labels});
  }

  void check_refuses(const char* task, const std::string& text, const std::string& part) const {
    std::string message;
    try {
      read(task, text);
    } catch (const Failure& failure) {
      message = failure.what();
    }
    check_mentions(message, part);
  }

  TempFolder folder;
  std::optional<std::string> labels;
};

TEST_CASE_FIXTURE(Files, "HellaSwag's records get their topic and a capital, and lose their tags") {
  const auto items = read(
      "hellaswag",
      R"({"activity_label": "Rowing", "ctx_a": "A boat floats.", "ctx_b": "the TV crew",)"
      R"( "endings": ["waves.", " sinks. "], "label": 1})"
      "\n"
      R"({"activity_label": "Food", "ctx_a": "[header] How to stew [title] Chop. [step] Be quick.",)"
      R"( "ctx_b": "", "endings": ["Stir. [title] Serve [x", "[substeps] Wait."], "label": "0"})");
  REQUIRE(items.size() == 2);
  const std::string rowing = "Rowing: A boat floats. The tv crew";
  CHECK(items[0].choices == Choices{{rowing, "waves."}, {rowing, "sinks."}});
  CHECK(items[0].answer == 1);
  const std::string food = "Food: How to stew. Chop. Be quick.";
  CHECK(items[1].choices == Choices{{food, "Stir.. Serve [x"}, {food, " Wait."}});
  CHECK(items[1].answer == 0);
}

TEST_CASE_FIXTURE(Files, "HellaSwag's six lines read the same however the file was saved") {
  const std::string plain = "Rowing: It floats. Al rows. the man\n2\na.\nb.\nc.\nd.\n";
  std::string windows = "\xef\xbb\xbf";
  std::string utf16 = "\xff\xfe";
  for (const char c : plain) {
    windows += c == '\n' ? " \r\n" : std::string(1, c);
    utf16 += {c, '\0'};
  }
  const std::string context = "Rowing: It floats. Al rows. The man";
  for (const std::string& text : {plain, windows, utf16, "\n" + plain + "\n\n"}) {
    const auto items = read("hellaswag", text);
    REQUIRE(items.size() == 1);
    CHECK(items[0].choices ==
          Choices{{context, "a."}, {context, "b."}, {context, "c."}, {context, "d."}});
    CHECK(items[0].answer == 2);
  }
  check_refuses("hellaswag", plain + "Next\n1\na\n", "dev.txt:7: this item has 3 lines");
  check_refuses("hellaswag", "x\n4\na\nb\nc\nd",
                "dev.txt:2: found '4'; expected a label from 0 to 3");
}

TEST_CASE_FIXTURE(Files, "PIQA's labels come from the flag, the records or the file beside") {
  const std::string bare = R"({"goal": "Dry a cup", "sol1": "wipe it ", "sol2": "wet it"})";
  const std::string labelled = R"({"goal": "g", "sol1": "a", "sol2": "b", "label": 1})";
  check_refuses("piqa", bare, "dev-labels.lst; give --labels FILE");

  write_file(folder / "dev-labels.lst", "0\r\n1\r\n");
  const auto items = read("piqa", bare + "\n" + bare);
  const std::string context = "Question: Dry a cup\nAnswer:";
  CHECK(items.at(0).choices == Choices{{context, "wipe it "}, {context, "wet it"}});
  CHECK(items.at(0).answer == 0);
  CHECK(items.at(1).answer == 1);
  check_refuses("piqa", bare, "has 2 labels; ");
  CHECK(read("piqa", labelled).at(0).answer == 1);

  labels = folder / "other";
  write_file(*labels, "0");
  CHECK(read("piqa", labelled).at(0).answer == 0);
  write_file(*labels, "\n-1");
  check_refuses("piqa", bare, "other:2: found '-1'");
}

TEST_CASE_FIXTURE(Files, "Winogrande's choices differ in their context and share their ending") {
  for (
      const char* record :
      {R"({"sentence": "Jo fed Al as _ was hungry.", "option1": "Jo", "option2": "Al", "answer": "2"})",
       R"({"context_options": ["Jo fed Al as Jo", "Jo fed Al as Al"], "continuation": "was hungry.",)"
       R"( "gold": 1})"}) {
    const Item item = read("winogrande", record).at(0);
    CHECK(item.choices ==
          Choices{{"Jo fed Al as Jo", "was hungry."}, {"Jo fed Al as Al", "was hungry."}});
    CHECK(item.answer == 1);
  }
  check_refuses("winogrande", R"({"sentence": "No gap."})", "expected a _");
}

TEST_CASE_FIXTURE(Files, "MathQA's options are split, from lines or from one array") {
  const std::string record =
      R"({"Problem": "2 + 2 ?", "correct": "c",)"
      R"( "options": "a ) 1,000 , b ) ( a ) 2 , c ) 4 , d ) 3 , 5 , e ) none , really"})";
  const std::string context = "Question: 2 + 2 ?\nAnswer:";
  for (const std::string& text : {record, "[\n" + record + "\n]\n"}) {
    const Item item = read("mathqa", text).at(0);
    CHECK(item.choices == Choices{{context, "1,000"},
                                  {context, "( a ) 2"},
                                  {context, "4"},
                                  {context, "3"},
                                  {context, "none , really"}});
    CHECK(item.answer == 2);
  }
  const Item lettered =
      read("mathqa", R"({"query": "Q\nAnswer: ", "choices": ["A", "B"], "gold": 1})").at(0);
  CHECK(lettered.choices == Choices{{"Q\nAnswer:", "A"}, {"Q\nAnswer:", "B"}});
  CHECK(lettered.answer == 1);
}

TEST_CASE_FIXTURE(Files, "records read the same as jq, pandas or an editor saves them") {
  const std::string record = R"({"query": "{ \"Q\\", "choices": ["}", "]"], "gold": 1})";
  const std::string spread =
      "{\r\n"
      R"( "query": "{ \"Q\\",)"
      "\r\n"
      R"( "choices": ["}", "]"], "gold": 1.0, "more": {})"
      "\r\n}";
  const std::vector<std::string> texts = {record + "\n" + record, spread + "\n" + spread + "\n",
                                          "\ufeff [" + record + "," + spread + ",\n]\n"};
  for (const std::string& text : texts) {
    const auto items = read("mathqa", text);
    REQUIRE(items.size() == 2);
    for (const Item& item : items) {
      CHECK(item.choices == Choices{{"{ \"Q\\", "}"}, {"{ \"Q\\", "]"}});
      CHECK(item.answer == 1);
    }
  }
}

TEST_CASE_FIXTURE(Files, "a bad record is refused with its line, field and value") {
  const std::string good = R"({"query": "Q", "choices": ["A", "B"], "gold": 1})";
  check_refuses("mathqa", " \n", "dev.txt is empty");
  check_refuses("mathqa", "[]", "dev.txt has no items");
  check_refuses("mathqa", good + "\n\n{\"query\": ", "dev.txt:3: this is not valid JSON");
  check_refuses("mathqa", R"({"query": "Q", "choices": ["A", "B"], "gold": 2})",
                "dev.txt:1: gold is 2; expected a label from 0 to 1");
  check_refuses("mathqa", R"({"query": "Q", "choices": ["A"], "gold": 0})", "from 2 to 10 choices");
  check_refuses("mathqa", R"({"Problem": "Q", "options": "1 or 2"})", "options is \"1 or 2\"");
  check_refuses("mathqa", "[" + good + R"(, {"query": 7}])", "dev.txt:1: choices is missing");
  check_refuses("mathqa", "[" + good + ",\n", "dev.txt is cut off");
  check_refuses("mathqa", "```json\n" + good, "dev.txt:1: found '```json'; expected a JSON object");
  check_refuses("mathqa", "{\"query\": \"Q\n" + good, "dev.txt:1: this is not valid JSON");
  check_refuses("mathqa", R"({"query": "Q", "choices": ["A", "B"], "gold": 0.5})", "gold is 0.5");
  check_refuses("piqa", good, "dev.txt:1: goal is missing");
}

TEST_CASE_FIXTURE(Files, "a null label is refused with its line, in the first record too") {
  const std::string start = R"({"goal": "g", "sol1": "a", "sol2": "b", "label": )";
  check_refuses("piqa", "\n" + start + "null}\n" + start + "1}",
                "dev.txt:2: label is null; record 1 needs a label");
  check_refuses("piqa", start + "1}\n" + start + "null}", "dev.txt:2: label is null");
}

TEST_CASE_FIXTURE(Files, "bad JSON is refused with its record, and with one line of the file") {
  const std::string good = R"({"query": "Q", "choices": ["A", "B"], "gold": 1})";
  check_refuses("mathqa", good + "\n\n{\"query\" 7}\n" + good,
                "dev.txt:3: this is not valid JSON, in record 2: syntax error");
  check_refuses("mathqa", "[\n" + good + ",\n{\n  \"query\": \"Q\",\n  gold: 1\n}]",
                "dev.txt:5: this is not valid JSON, in record 2: syntax error");
  check_refuses("mathqa", good + "\n{\"query\": \"Q\n" + good,
                "dev.txt:2: this is not valid JSON, in record 2: syntax error");
}

}  // namespace
}  // namespace shears
