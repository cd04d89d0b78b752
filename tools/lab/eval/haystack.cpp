#include "tools/lab/eval/haystack.h"

#include <algorithm>
#include <array>
#include <map>

#include "runtime/base/utf8.h"
#include "tools/lab/eval/tasks.h"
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

// How far a cut may move to find a better break, in tokens.
constexpr size_t kBreakSearch = 64;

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

Haystack::Haystack(TextCoder& coder, TextInput& book) : coder_(coder), name_(book.name()) {
  std::string all;
  for (std::string_view piece; !(piece = read_within_limit(book)).empty();) all += piece;
  // The text is put together again, since a byte that has no token is left out.
  for (const Token token : coder.encode(all)) {
    offsets_.push_back(text_.size());
    text_ += coder.tokenizer().piece(token);
  }
  offsets_.push_back(text_.size());
}

RecallCase Haystack::make_case(const CaseSpec& spec, Draws draws) const {
  require(spec.length);
  const std::vector<Fact> facts = draw_facts(*spec.kind, 1 + spec.distractors, draws);
  size_t planted = 0;
  for (const Fact& fact : facts) planted += coder_.encode(" " + fact.sentence).size();
  if (planted >= spec.length) {
    throw Failure("the facts alone have " + std::to_string(planted) +
                  " tokens, and the length is " + std::to_string(spec.length) +
                  "; raise --lengths");
  }

  const size_t filler = spec.length - planted;
  const size_t first = find_break(draws.below(tokens() - spec.length + 1), 0, Break::sentence);
  const size_t end = find_break(first + filler, first, Break::word);
  std::multimap<size_t, const Fact*> places;
  for (const Fact& fact : facts) {
    const size_t depth = places.empty()
                             ? static_cast<size_t>(spec.depth * static_cast<double>(end - first))
                             : draws.below(end - first + 1);
    places.emplace(find_break(first + depth, first, Break::sentence), &fact);
  }

  std::string document;
  size_t done = first;
  for (const auto& [place, fact] : places) {
    document.append(text_between(done, place)).append(" ").append(fact->sentence);
    done = place;
  }
  document.append(text_between(done, end));
  return {document.substr(document.find_first_not_of(" \n")), facts[0]};
}

Haystack::Break Haystack::break_at(size_t token) const {
  const size_t at = offsets_[token];
  if (at == 0 || at == text_.size()) return Break::sentence;
  if (is_utf8_continuation(text_[at])) return Break::none;
  if (text_[at] != ' ' && text_[at] != '\n') return Break::character;
  const bool stop = std::string_view(".!?").find(text_[at - 1]) != std::string_view::npos;
  return stop ? Break::sentence : Break::word;
}

size_t Haystack::find_break(size_t token, size_t first, Break wanted) const {
  size_t best = token;
  const size_t farthest = token - std::min(token - first, kBreakSearch);
  for (size_t at = token; at > farthest && break_at(best) < wanted; --at) {
    if (break_at(at - 1) > break_at(best)) best = at - 1;
  }
  return best;
}

std::string_view Haystack::text_between(size_t first, size_t end) const {
  return std::string_view(text_).substr(offsets_[first], offsets_[end] - offsets_[first]);
}

}  // namespace shears
