#include "tools/lab/eval/facts.h"

#include <algorithm>
#include <array>

#include "tools/support/files/characters.h"

namespace shears {
namespace {

constexpr std::array<std::string_view, 1 + limits::kDistractors> kSubjects = {
    "north gate", "clock tower", "wine cellar", "old mill",    "boat house",  "east bridge",
    "map room",   "iron chest",  "signal box",  "glass house", "grain store", "post office",
    "lower mine", "music hall",  "salt works",  "ferry dock"};

// No word is part of another, so no answer is either.
constexpr size_t kWords = 12;
using Words = std::array<std::string_view, kWords>;
constexpr Words kFirstNames = {"Ingrid", "Tobias", "Marisol", "Kenji", "Odette", "Rashid",
                               "Priya",  "Anselm", "Zofia",   "Emeka", "Linnea", "Dmitri"};
constexpr Words kLastNames = {"Thornquist", "Okafor",   "Valdez",      "Brandvold",
                              "Nakamura",   "Petrakis", "Lindgren",    "Castellano",
                              "Haddad",     "Kowalski", "Fairweather", "Moreau"};
constexpr Words kAdjectives = {"purple", "sleepy", "frozen",  "golden", "clumsy", "silent",
                               "dusty",  "hungry", "crooked", "polite", "wooden", "restless"};
constexpr Words kAnimals = {"otters",   "falcons", "beetles", "camels",  "lobsters", "badgers",
                            "penguins", "lizards", "donkeys", "spiders", "herons",   "tigers"};
constexpr Words kVerbs = {"whistle", "gamble", "juggle",  "wander",  "knit",  "argue",
                          "paint",   "travel", "bargain", "tremble", "skate", "gossip"};

// One word of each list, by the digits of `index`.
template <const Words&... kLists>
std::string combination(size_t index) {
  std::string text;
  for (const Words* words : {&kLists...}) {
    text.append(text.empty() ? "" : " ").append((*words)[index % kWords]);
    index /= kWords;
  }
  return text;
}

std::string five_digits(size_t index) { return std::to_string(10'000 + index); }

constexpr FactKind kKinds[] = {
    {"numbers", "pass key for", 90'000, five_digits, /*said_twice=*/true},
    {"names", "name of the keeper of", kWords* kWords, combination<kFirstNames, kLastNames>},
    {"phrases", "secret phrase for", kWords* kWords* kWords,
     combination<kAdjectives, kAnimals, kVerbs>},
};

Fact make_fact(const FactKind& kind, std::string_view subject, const std::string& answer) {
  const std::string topic = std::string(kind.attribute) + " the " + std::string(subject);
  std::string statement = "The " + topic + " is " + answer + ".";
  if (kind.said_twice) statement += " Remember it: " + answer + " is the " + topic + ".";
  return {statement, "What is the " + topic + "?", answer};
}

}  // namespace

bool Fact::is_in(std::string_view reply) const {
  return lower_case(reply).find(lower_case(answer)) != std::string::npos;
}

std::span<const FactKind> fact_kinds() { return kKinds; }

std::vector<Fact> draw_facts(const FactKind& kind, size_t count, Draws& draws) {
  // All are drawn, so that the first fact and later draws do not depend on `count`.
  const std::vector<size_t> subjects = draws.distinct(kSubjects.size(), kSubjects.size());
  const std::vector<size_t> answers = draws.distinct(kSubjects.size(), kind.answers);
  std::vector<Fact> facts(count);
  for (size_t i = 0; i < count; ++i) {
    facts[i] = make_fact(kind, kSubjects.at(subjects.at(i)), kind.answer(answers.at(i)));
  }
  return facts;
}

}  // namespace shears
