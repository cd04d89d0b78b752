// The facts and documents of a test of recall.
#include "tools/lab/eval/haystack.h"

#include <doctest/doctest.h>

#include <set>

#include "runtime/base/utf8.h"
#include "tests/support/temp_folder.h"
#include "tests/support/tiny_model.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

struct Library {
  Haystack open(const std::string& text) {
    write_file(folder / "book.txt", text);
    TextInput input(folder / "book.txt");
    return {coder, input};
  }

  TempFolder folder;
  std::vector<std::byte> file = TinyModel().bytes();
  Model model = unwrap(Model::view(file));
  TextCoder coder{model};
  const FactKind* numbers = fact_kinds().data();
};

std::string numbered_sentences() {
  std::string book;
  for (int i = 0; i < 400; ++i) book += "Day " + std::to_string(i) + " went by. ";
  return book;
}

TEST_CASE("facts read alike, and no reply can hold one by holding another") {
  for (const FactKind& kind : fact_kinds()) {
    Draws draws(1, 2);
    const std::vector<Fact> facts = draw_facts(kind, 1 + limits::kDistractors, draws);
    std::set<std::string> questions;
    for (const Fact& fact : facts) {
      questions.insert(fact.question);
      CHECK(fact.sentence.starts_with("The " + std::string(kind.attribute) + " the "));
      for (const Fact& other : facts) CHECK(fact.is_in(other.sentence) == (&fact == &other));
    }
    CHECK(questions.size() == facts.size());
  }
  CHECK(fact_kinds()[0].answer(0) == "10000");
  CHECK(fact_kinds()[0].answer(fact_kinds()[0].answers - 1) == "99999");
  CHECK(fact_kinds()[1].answer(13) == "Tobias Okafor");
  CHECK(Fact{"", "", "purple otters knit"}.is_in("It is \"Purple Otters knit\"."));
  CHECK_FALSE(Fact{"", "", "purple otters knit"}.is_in("purple otters"));
}

TEST_CASE_FIXTURE(Library, "a document is a stretch of the book, with the fact at its depth") {
  const std::string book = numbered_sentences();
  const Haystack haystack = open(book);
  std::set<std::string> fillers;
  for (const double depth : {0.1, 0.5, 0.9}) {
    auto [document, fact] = haystack.make_case({numbers, 1000, depth}, {3, fillers.size()});
    CHECK(coder.encode(document).size() <= 1000);
    CHECK(coder.encode(document).size() >= 990);
    const size_t at = document.find(". " + fact.sentence + " Day");
    REQUIRE(at != std::string::npos);
    document.erase(at + 1, 1 + fact.sentence.size());
    CHECK(book.find(document) != std::string::npos);
    CHECK(std::abs(static_cast<double>(at) / static_cast<double>(document.size()) - depth) < 0.03);
    fillers.insert(document);
  }
  CHECK(fillers.size() == 3);
}

TEST_CASE_FIXTURE(Library, "distractors take the filler's room, and leave the fact as it was") {
  const Haystack haystack = open(numbered_sentences());
  const RecallCase crowded = haystack.make_case({numbers, 1000, 0.5, 4}, {3, 0});
  CHECK(crowded.document == haystack.make_case({numbers, 1000, 0.5, 4}, {3, 0}).document);
  CHECK(crowded.fact.sentence == haystack.make_case({numbers, 500, 0.5}, {3, 0}).fact.sentence);
  CHECK(coder.encode(crowded.document).size() <= 1000);
  size_t keys = 0;
  for (size_t at = 0; (at = crowded.document.find("The pass key", at + 1)) != std::string::npos;) {
    ++keys;
  }
  CHECK(keys == 5);
}

TEST_CASE_FIXTURE(Library, "a book without spaces is cut between its characters") {
  std::string book;
  for (int i = 0; i < 400; ++i) book += "\u5c71\u5ddd";
  const Haystack haystack = open(book);
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const std::string document = haystack.make_case({numbers, 300, 0.4, 1}, {seed, 0}).document;
    CHECK(valid_utf8_size(document) == document.size());
  }
}

}  // namespace
}  // namespace shears
