// The facts that a test of recall plants in a text, and the questions that ask for them.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/limits.h"
#include "tools/lab/eval/draws.h"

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

}  // namespace shears
