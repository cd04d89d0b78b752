#include "runtime/text/search.h"

#include <doctest/doctest.h>

#include <memory>
#include <string>
#include <vector>

#include "tests/support/numbers.h"

namespace shears {
namespace {

using Kind = Search::Kind;
using Texts = std::vector<std::string>;

struct SearchedText {
  std::string text;
  Kind kind = Kind::document;
};

// Paragraphs that share their words with each other, and with no question below.
std::string filler(size_t paragraphs) {
  std::string text;
  for (size_t i = 0; i < paragraphs; ++i) {
    text += "Rain fell on field " + std::to_string(i) + ". The river rose.\n\n";
  }
  return text;
}

Texts passages_for(std::string_view question, const std::vector<SearchedText>& texts,
                   Search::Wants wants = Search::Wants::clear_match,
                   std::string_view earlier = {}) {
  const auto search = std::make_unique<Search>();
  search->begin(question, earlier);
  for (size_t i = 0; i < texts.size(); ++i) {
    search->begin_text(i, texts[i].kind);
    search->add(texts[i].text);
  }
  Texts found;
  for (const Search::Passage& passage : search->finish(Search::kUsualBytes, wants)) {
    found.emplace_back(passage.text);
  }
  return found;
}

std::vector<Term> terms_in(std::string_view text) {
  std::vector<Term> terms;
  while (const std::optional<Term> term = pop_term(text)) terms.push_back(*term);
  return terms;
}

TEST_CASE("forms of a word are one term, and numbers are compared whole") {
  CHECK(terms_in("Parked, PARKING; stops stopped") == terms_in("park parks stop stop"));
  CHECK(terms_in("cities carried temperatures ÉCOLE") == terms_in("city carry temperate école"));
  CHECK(terms_in("1234567") != terms_in("1234568"));
  CHECK(terms_in("car") != terms_in("care"));
  CHECK(terms_in("北京x大学").size() == 5);
  CHECK(terms_in(" \xff—… ").empty());
}

TEST_CASE("a match comes as whole sentences with their neighbours, and with its line") {
  const std::string paragraph =
      "Far off. Ships came in. Dr. J. Moss built the\n   lighthouse in 1871. It is white. Gulls "
      "nest.";
  const std::string text = filler(40) + paragraph + "\n\n" + filler(40);
  const auto search = std::make_unique<Search>();
  for (const size_t piece : {1, 7, 100'000}) {
    search->begin("Who built the lighthouse?");
    search->begin_text(9, Kind::document);
    for (size_t at = 0; at < text.size(); at += piece) search->add(text.substr(at, piece));
    const auto found = search->finish(Search::kUsualBytes, Search::Wants::clear_match);
    REQUIRE(found.size() == 1);
    CHECK(found[0].text == "Ships came in. Dr. J. Moss built the lighthouse in 1871. It is white.");
    CHECK(found[0].source == 9);
    CHECK(found[0].line == 81);
    CHECK(search->finish(50, Search::Wants::clear_match)[0].text ==
          "Dr. J. Moss built the lighthouse in 1871.");
  }
}

TEST_CASE("the best of thousands of matches is found wherever it lies, and comes last") {
  const std::string best = "The keeper hid the brass key.";
  for (const size_t place : {0, 700, 2999}) {
    std::string text;
    for (size_t i = 0; i < 3000; ++i) {
      text += (i == place
                   ? best
                   : (i % 2 == 0 ? "A keeper slept " : "A key fell ") + std::to_string(i) + ".") +
              "\n\n";
    }
    CHECK(passages_for("Where has the keeper the brass key?", {{text}}).back() == best);
  }
}

TEST_CASE("a text without spaces is searched by its characters") {
  const std::string text =
      "今天下雨。河水上涨。\n\n天气很好。灯塔建于一八七一年。它是白色的。海鸥很多。\n\n田里有雨。";
  CHECK(passages_for("灯塔建于哪一年？", {{text}}) ==
        Texts{"天气很好。灯塔建于一八七一年。它是白色的。"});
}

TEST_CASE("one word of a question is a clear match only in what the user stated") {
  const std::string said = "My uncle breeds pigeons.";
  const std::string question = "Which birds does my uncle keep?";
  CHECK(passages_for(question, {{filler(30)}, {said, Kind::statement}}) == Texts{said});
  CHECK(passages_for(question, {{filler(30)}, {said, Kind::reply}}).empty());
  CHECK(passages_for(question, {{filler(30)}, {said}}, Search::Wants::any_match) == Texts{said});
  CHECK(
      passages_for("What is it that you are?", {{"It is what you are."}}, Search::Wants::any_match)
          .empty());
}

TEST_CASE(
    "statements come in their order, without earlier questions or what the model made of them") {
  const std::vector<SearchedText> chat = {
      {"The safe code is 11.", Kind::statement},
      {"So the safe code is 12.", Kind::reply},
      {filler(30), Kind::reply},
      {"What is the safe code?", Kind::statement},
      {"Our new locksmith made the code 73 today.", Kind::statement}};
  CHECK(passages_for("What is the safe code?", chat) == Texts{chat[0].text, chat[4].text});
}

TEST_CASE("a statement is left out only if a later one tells of a change to what is asked") {
  const std::string first = "My green tent is in the garage.";
  const auto count_after = [&](const char* later, const char* question) {
    const Texts found =
        passages_for(question, {{first, Kind::statement}, {filler(30)}, {later, Kind::statement}});
    CHECK(found.back() == later);
    return found.size();
  };
  CHECK(count_after("The tent is in the shed instead.", "Where is the tent?") == 1);
  CHECK(count_after("The tent leaks.", "Where is the tent?") == 2);
  CHECK(count_after("The tent is in the shed instead.", "Which colour has my tent?") == 2);
}

TEST_CASE("a statement is found as people type it, and an earlier question is none") {
  const auto found_in = [](const std::string& said) {
    return passages_for("what is my dog called", {{filler(30)}, {said, Kind::statement}});
  };
  CHECK(found_in("my dog is called rex. what should he eat?") == Texts{"my dog is called rex."});
  CHECK(found_in("My dog is called Rex, what should he eat?").size() == 1);
  for (const char* asked :
       {"what is my old dog called", "Tell me what my dog is called.", "Is my dog called Bo?"}) {
    CHECK(found_in(asked).empty());
  }
}

TEST_CASE("a short question takes its subject from the one before") {
  const std::string text = "Moss was born in Hull.\n\n" + filler(20) + "Reed was born in York.";
  const auto best_after = [&](std::string_view earlier) {
    return passages_for("Where was he born?", {{text}}, Search::Wants::clear_match, earlier).back();
  };
  CHECK(best_after("What did Moss build?") == "Moss was born in Hull.");
  CHECK(best_after("What did Reed build?") == "Reed was born in York.");
}

TEST_CASE("any bytes are searched, and passages keep within their size") {
  const std::vector<std::string> parts = {"key",
                                          " ",
                                          "\n",
                                          "\n\n",
                                          ". ",
                                          "?",
                                          "\xe9",
                                          "\x80",
                                          "灯",
                                          "。",
                                          "A",
                                          std::string(500, 'x'),
                                          std::string(1, '\0')};
  size_t found = 0;
  for (uint32_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Numbers numbers(seed);
    const auto text_of = [&](size_t count) {
      std::string text;
      for (const int32_t part : numbers.tokens(count, parts.size())) text += parts[part];
      return text;
    };
    size_t bytes = 0;
    for (const std::string& passage :
         passages_for(text_of(9), {{text_of(900)}, {text_of(20), Kind::statement}},
                      Search::Wants::any_match)) {
      bytes += passage.size();
    }
    CHECK(bytes <= Search::kUsualBytes);
    found += bytes > 0 ? 1 : 0;
  }
  CHECK(found > 50);
}

}  // namespace
}  // namespace shears
