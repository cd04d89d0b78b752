// Makes the documents of a test of recall: stretches of a book, with facts between its sentences.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/lab/eval/statistics.h"
#include "tools/lab/measure/sample.h"
#include "tools/lab/measure/text_coder.h"
#include "tools/support/files/text_input.h"
#include "tools/support/program/limits.h"

namespace shears {

struct Fact {
  std::string sentence;
  std::string question;
  std::string answer;

  // Whether it holds the answer, in either case.
  bool is_in(std::string_view reply) const;
};

struct FactKind {
  std::string_view name;
  std::string_view attribute;  // "The ATTRIBUTE the north gate is ANSWER."
  size_t answers;
  std::string (*answer)(size_t index);  // They all differ.
  bool said_twice = false;              // As the pass key is in the customary form of that test.
};

std::span<const FactKind> fact_kinds();

// Facts that read alike, with different subjects and answers: up to 1 + limits::kDistractors.
std::vector<Fact> draw_facts(const FactKind& kind, size_t count, Draws& draws);

struct CaseSpec {
  const FactKind* kind;
  size_t length;  // Of the document, in tokens.
  double depth;   // Of the fact: 0 is the start, 1 the end.
  size_t distractors = 0;
};

struct RecallCase {
  std::string document;
  Fact fact;
};

class Haystack {
 public:
  // Reads all of `book`, up to limits::kTaskBytes. The coder must outlive it.
  Haystack(TextCoder& coder, TextInput& book);

  // Throws Failure unless the book has so many tokens.
  void require(size_t length) const { require_tokens(name_, tokens(), length); }

  // Cuts fall between words, so the document may be a few tokens off its length. It throws Failure
  // if the book is shorter than that, or the facts are longer.
  RecallCase make_case(const CaseSpec& spec, Draws draws) const;

 private:
  enum class Break : uint8_t { none, character, word, sentence };

  size_t tokens() const { return offsets_.size() - 1; }
  // The kind of break before a token.
  Break break_at(size_t token) const;
  // The nearest break of the best kind, up to `wanted`, that is shortly before `token` and not
  // before `first`.
  size_t find_break(size_t token, size_t first, Break wanted) const;
  std::string_view text_between(size_t first, size_t end) const;

  TextCoder& coder_;
  std::string name_;
  std::string text_;
  std::vector<size_t> offsets_;  // Of each token in the text, and then of its end.
};

}  // namespace shears
