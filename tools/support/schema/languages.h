// Sets of strings, which patterns describe, and which can be intersected and subtracted.
#pragma once

#include <deque>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/support/schema/pattern.h"

namespace shears::schema {

// A set of strings. Equal expressions are the same term.
using Term = uint32_t;

inline constexpr Term kNoString = 0;
inline constexpr Term kAnyString = 1;
inline constexpr Term kEmptyString = 2;

// The strings of a term that have a length. An automaton counts that, so it is kept apart.
struct Strings {
  Term term = kAnyString;
  Length length{};
};

// A deterministic automaton over code points, which starts in its first state.
struct DfaState {
  bool accepts = false;
  size_t distance = 0;                  // The fewest characters that lead here.
  std::map<uint32_t, CharSet> edges{};  // By their targets.
};
using Dfa = std::vector<DfaState>;

// Terms work by derivatives: what is left of a term after a character is another term.
class Languages {
 public:
  explicit Languages(Effort& effort);

  // The strings in which every validator finds `pattern`, and those in which one of them might.
  // parse_pattern() must take the pattern, which must outlive this.
  Strings narrow(std::string_view pattern, size_t max_length = kUnbounded);
  Strings wide(std::string_view pattern);

  Strings only(std::string_view text);

  Strings both(const Strings& a, const Strings& b);
  // `unwanted` has no bound on its length, as is true of wide() and only().
  Strings without(const Strings& strings, const Strings& unwanted);

  bool has(const Strings& strings, std::string_view text);
  // For the strings of `term` that are made of `alphabet`. It may lack those above `max_length`.
  Dfa dfa(Term term, const CharSet& alphabet, size_t max_length);

 private:
  using Terms = std::vector<Term>;

  enum class Op : uint8_t { none, any, empty, chars, either, all, complement, start, loop };

  struct Expression {
    Op op = Op::none;
    Terms parts{};      // For `chars`, `start` and `loop`, the one term that comes next.
    CharSet chars{};    // One of these comes first.
    size_t depth = 0;   // Of its nested operators.
    bool open = false;  // For a loop: expand() is inside it.
  };

  Term add(Op op, const Terms& parts, const CharSet& chars = {});
  Term combine(Op op, const Terms& parts);
  Term new_loop();

  Term search(const Regex& regex, bool wide);
  Term build(const Regex& regex, bool wide, Term next);
  Term build_repeat(const Regex& unit, Length times, bool wide, Term next);

  // An expanded term has no `start` or `loop` before its first characters. The last three need one.
  Term expanded(Term term, bool at_start);
  Term expand(Term term, bool at_start, size_t depth);
  Term after(Term term, char32_t code);
  bool may_end(Term term);
  void add_cuts(Term term, std::vector<char32_t>& cuts);

  Effort& effort_;
  std::deque<Expression> terms_;  // They stay in place while others are added.
  Memo numbers_;
  Memo expansions_;
  std::map<std::pair<std::string_view, size_t>, Strings> narrow_;
  std::map<std::string_view, Strings> wide_;
};

}  // namespace shears::schema
