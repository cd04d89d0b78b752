// A term is built backwards, as the grammar is, so it stands for all the rest of a string. That
// makes a lookahead an intersection with what comes next, and $ one with the empty string.
#include "tools/support/schema/languages.h"

#include <algorithm>

#include "runtime/base/utf8.h"
#include "tools/support/files/characters.h"

namespace shears::schema {
namespace {

constexpr size_t kTermDepth = 128;  // It bounds the stack.
constexpr size_t kVisitEffort = 8;

bool is_anchored(const Regex& regex) {
  return regex.kind == Regex::Kind::sequence && !regex.parts.empty() &&
         regex.parts[0].kind == Regex::Kind::start;
}

// Such as ^[a-z]{1,500}$.
bool is_run_of_one_class(const Regex& regex) {
  return is_anchored(regex) && regex.parts.size() == 3 && regex.parts[2].kind == Regex::Kind::end &&
         regex.parts[1].kind == Regex::Kind::repeat &&
         regex.parts[1].parts[0].kind == Regex::Kind::chars;
}

// A count that no string of `max_length` can exceed would only add states.
void drop_idle_counts(Regex& regex, size_t max_length) {
  if (regex.times.max >= max_length) regex.times.max = kUnbounded;
  for (Regex& part : regex.parts) drop_idle_counts(part, max_length);
}

void add_ends(const CharSet& set, std::vector<char32_t>& cuts) {
  for (const CodeRange range : set) cuts.insert(cuts.end(), {range.low, range.high + 1});
}

}  // namespace

Languages::Languages(Effort& effort) : effort_(effort), numbers_(effort), expansions_(effort) {
  for (const Op op : {Op::none, Op::any, Op::empty}) terms_.push_back({.op = op});
}

Term Languages::add(Op op, const Terms& parts, const CharSet& chars) {
  Key key(parts.begin(), parts.end());
  for (const CodeRange range : chars) key.push_back(uint64_t{range.low} << 32 | range.high);
  key.push_back(static_cast<uint64_t>(op));
  return numbers_.get(key, [&] {
    size_t depth = 0;
    for (const Term part : parts) depth = std::max(depth, terms_[part].depth + 1);
    if (depth > kTermDepth) effort_.give_up("a pattern has too many nested choices");
    effort_.spend(sizeof(Expression) + key.size() * sizeof(uint64_t));
    terms_.push_back({op, parts, chars, op == Op::chars ? 0 : depth});
    return static_cast<Term>(terms_.size() - 1);
  });
}

// `op` is `either`, `all` or `complement`. Parts are flattened and sorted, so that a term's
// derivatives come round again.
Term Languages::combine(Op op, const Terms& parts) {
  if (op == Op::complement) {
    if (parts[0] == kNoString) return kAnyString;
    return parts[0] == kAnyString ? kNoString : add(op, parts);
  }
  const Term neutral = op == Op::either ? kNoString : kAnyString;
  const Term decisive = op == Op::either ? kAnyString : kNoString;
  Terms flat;
  for (const Term part : parts) {
    if (part == decisive) return decisive;
    const Expression& inner = terms_[part];
    if (inner.op == op) {
      effort_.spend(kVisitEffort * inner.parts.size());
      flat.insert(flat.end(), inner.parts.begin(), inner.parts.end());
    } else if (part != neutral) {
      flat.push_back(part);
    }
  }
  std::ranges::sort(flat);
  flat.erase(std::unique(flat.begin(), flat.end()), flat.end());
  if (flat.size() > 1) return add(op, flat);
  return flat.empty() ? neutral : flat[0];
}

// Its part is set once that has been built, since the part leads back to it.
Term Languages::new_loop() {
  effort_.spend(2 * sizeof(Expression));
  terms_.push_back({.op = Op::loop});
  return static_cast<Term>(terms_.size() - 1);
}

// A pattern may match anywhere in a string.
Term Languages::search(const Regex& regex, bool wide) {
  const Term match = build(regex, wide, kAnyString);
  if (is_anchored(regex)) return match;
  const Term skip = new_loop();
  terms_[skip].parts = {combine(Op::either, {match, add(Op::chars, {skip}, {{0, kLastCode}})})};
  return skip;
}

Term Languages::build(const Regex& regex, bool wide, Term next) {
  effort_.spend(kVisitEffort);
  switch (regex.kind) {
    case Regex::Kind::chars:
      return add(Op::chars, {next}, wide ? regex.chars.wide : regex.chars.narrow);
    case Regex::Kind::sequence:
      for (size_t i = regex.parts.size(); i-- > 0;) next = build(regex.parts[i], wide, next);
      return next;
    case Regex::Kind::choice: {
      Terms ways;
      for (const Regex& part : regex.parts) ways.push_back(build(part, wide, next));
      return combine(Op::either, ways);
    }
    case Regex::Kind::repeat:
      return build_repeat(regex.parts[0], regex.times, wide, next);
    case Regex::Kind::start:
      return add(Op::start, {next});
    case Regex::Kind::end: {
      // In Python it also matches before a last new line.
      const Term line_end = wide ? add(Op::chars, {kEmptyString}, {{'\n', '\n'}}) : kNoString;
      return combine(Op::all, {combine(Op::either, {kEmptyString, line_end}), next});
    }
    case Regex::Kind::ahead:
      return combine(Op::all, {build(regex.parts[0], wide, kAnyString), next});
    case Regex::Kind::not_ahead:
      return combine(Op::all,
                     {combine(Op::complement, {build(regex.parts[0], !wide, kAnyString)}), next});
  }
  return kNoString;
}

Term Languages::build_repeat(const Regex& unit, Length times, bool wide, Term next) {
  Term rest = next;
  if (times.max == kUnbounded) {
    rest = new_loop();
    terms_[rest].parts = {combine(Op::either, {next, build(unit, wide, rest)})};
  } else {
    for (size_t i = times.min; i < times.max; ++i) {
      rest = combine(Op::either, {next, build(unit, wide, rest)});
    }
  }
  for (size_t i = 0; i < times.min; ++i) rest = build(unit, wide, rest);
  return rest;
}

Term Languages::expanded(Term term, bool at_start) {
  return expansions_.get({term, at_start}, [&] { return expand(term, at_start, 0); });
}

Term Languages::expand(Term term, bool at_start, size_t depth) {
  effort_.spend(kVisitEffort);
  if (depth > kTermDepth) effort_.give_up("a pattern has too many optional parts in a row");
  Expression& now = terms_[term];
  if (now.parts.empty() || now.op == Op::chars) return term;
  // Going round a loop without taking a character adds no string.
  if (now.open || (now.op == Op::start && !at_start)) return kNoString;

  now.open = now.op == Op::loop;
  Terms parts;
  for (const Term part : now.parts) {
    parts.push_back(expand(part, at_start, depth + 1));
  }
  now.open = false;
  const bool passes_on = now.op == Op::start || now.op == Op::loop;
  return passes_on ? parts[0] : combine(now.op, parts);
}

Term Languages::after(Term term, char32_t code) {
  effort_.spend(kVisitEffort);
  const Expression& now = terms_[term];
  if (now.parts.empty()) return term == kAnyString ? kAnyString : kNoString;
  if (now.op == Op::chars) {
    return contains(now.chars, code) ? expanded(now.parts[0], false) : kNoString;
  }
  Terms parts;
  for (const Term part : now.parts) parts.push_back(after(part, code));
  return combine(now.op, parts);
}

bool Languages::may_end(Term term) {
  effort_.spend(kVisitEffort);
  const Expression& now = terms_[term];
  const auto ends = [this](Term part) { return may_end(part); };
  if (now.op == Op::either) return std::ranges::any_of(now.parts, ends);
  if (now.op == Op::all) return std::ranges::all_of(now.parts, ends);
  if (now.op == Op::complement) return !ends(now.parts[0]);
  return term == kAnyString || term == kEmptyString;
}

// All the codes from one cut to the next have the same derivative.
void Languages::add_cuts(Term term, std::vector<char32_t>& cuts) {
  const Expression& now = terms_[term];
  effort_.spend(kVisitEffort * (1 + now.chars.size()));
  if (now.op == Op::chars) return add_ends(now.chars, cuts);
  for (const Term part : now.parts) add_cuts(part, cuts);
}

Strings Languages::narrow(std::string_view pattern, size_t max_length) {
  effort_.spend(16 + pattern.size() / 4);
  if (const auto known = narrow_.find({pattern, max_length}); known != narrow_.end())
    return known->second;
  Regex regex = parse_pattern(pattern, effort_);
  drop_idle_counts(regex, max_length);
  Length length;
  if (is_run_of_one_class(regex)) std::swap(length, regex.parts[1].times);
  length.max = std::min(length.max, max_length);
  return narrow_[{pattern, max_length}] = {search(regex, false), length};
}

Strings Languages::wide(std::string_view pattern) {
  effort_.spend(16 + pattern.size() / 4);
  if (const auto known = wide_.find(pattern); known != wide_.end()) return known->second;
  return wide_[pattern] = {search(parse_pattern(pattern, effort_), true)};
}

Strings Languages::only(std::string_view text) {
  Term term = kEmptyString;
  for (size_t i = text.size(); i-- > 0;) {
    if (is_utf8_continuation(text[i])) continue;
    const char32_t code = read_utf8(text.substr(i)).code;
    term = add(Op::chars, {term}, {{code, code}});
  }
  return {term};
}

Strings Languages::both(const Strings& a, const Strings& b) {
  return {combine(Op::all, {a.term, b.term}),
          {std::max(a.length.min, b.length.min), std::min(a.length.max, b.length.max)}};
}

Strings Languages::without(const Strings& strings, const Strings& unwanted) {
  return both(strings, {combine(Op::complement, {unwanted.term})});
}

bool Languages::has(const Strings& strings, std::string_view text) {
  if (!strings.length.holds(count_characters(text))) return false;
  Term rest = expanded(strings.term, true);
  while (!text.empty() && rest != kNoString && rest != kAnyString) {
    const Utf8Char next = read_utf8(text);
    rest = after(rest, next.code);
    text.remove_prefix(next.size);
  }
  return may_end(rest);
}

Dfa Languages::dfa(Term term, const CharSet& alphabet, size_t max_length) {
  std::vector<Term> terms = {expanded(term, true)};  // Of each state.
  std::map<Term, uint32_t> numbers = {{terms[0], 0}};
  Dfa states(1);
  for (size_t i = 0; i < states.size(); ++i) {
    effort_.spend(3 * sizeof(DfaState));
    states[i].accepts = may_end(terms[i]);
    if (states[i].distance == max_length) continue;

    std::vector<char32_t> cuts;
    add_ends(alphabet, cuts);
    add_cuts(terms[i], cuts);
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    for (size_t j = 0; j + 1 < cuts.size(); ++j) {
      const Term rest = contains(alphabet, cuts[j]) ? after(terms[i], cuts[j]) : kNoString;
      if (rest == kNoString) continue;
      const auto [number, is_new] = numbers.try_emplace(rest, static_cast<uint32_t>(terms.size()));
      if (is_new) {
        terms.push_back(rest);
        states.push_back({.distance = states[i].distance + 1});
      }
      CharSet& chars = states[i].edges[number->second];
      effort_.spend(chars.empty() ? 96 : 16);
      if (chars.empty() || chars.back().high + 1 != cuts[j]) chars.push_back({cuts[j], cuts[j]});
      chars.back().high = cuts[j + 1] - 1;
    }
  }
  return states;
}

}  // namespace shears::schema
