#include "tools/lab/eval/haystack.h"

#include <algorithm>
#include <map>

#include "runtime/base/utf8.h"
#include "tools/lab/eval/task_file.h"

namespace shears {
namespace {

// How far a cut may move to find a better break, in tokens.
constexpr size_t kBreakSearch = 64;

}  // namespace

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

void Haystack::require(size_t length) const {
  if (length <= tokens()) return;
  throw Failure(name_ + " gives " + std::to_string(tokens()) + " tokens; this needs " +
                std::to_string(length));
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
