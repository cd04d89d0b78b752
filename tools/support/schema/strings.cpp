#include "tools/support/schema/strings.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace shears::schema {
namespace {

constexpr std::string_view kHex = "[0-9a-fA-F]";
constexpr std::string_view kContinuation = "[\x80-\xbf]";

// What follows a backslash. Surrogates are left out, so that each escape is one code point.
Node escape(Grammar& grammar, Node next) {
  const Node two_more = grammar.pattern(kHex, grammar.pattern(kHex, next));
  const Node code = grammar.pattern("u[0-9a-cefA-CEF][0-9a-fA-F]|u[dD][0-7]", two_more);
  return grammar.either(grammar.pattern("[\"\\/bfnrt]", next), code);
}

// Well-formed UTF-8 beyond ASCII, but for the control characters U+0080 to U+009F.
Node wide_character(Grammar& grammar, Node next) {
  const Node one_more = grammar.pattern(kContinuation, next);
  const Node two_more = grammar.pattern(kContinuation, one_more);
  const Node two = grammar.either(grammar.pattern("\xc2[\xa0-\xbf]", next),
                                  grammar.pattern("[\xc3-\xdf]", one_more));
  const Node three = grammar.either(grammar.pattern("\xe0[\xa0-\xbf]|\xed[\x80-\x9f]", one_more),
                                    grammar.pattern("[\xe1-\xec\xee\xef]", two_more));
  const Node four =
      grammar.pattern("\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f]", two_more);
  return grammar.either(two, grammar.either(three, four));
}

Node character(Grammar& grammar, Node next) {
  const Node plain = grammar.pattern("[ !#-[]|[]-~]", next);  // Not a quote or a backslash.
  const Node escaped = grammar.text("\\", escape(grammar, next));
  return grammar.either(plain, grammar.either(escaped, wide_character(grammar, next)));
}

// A string with a bound counts, so it must be a whole value.
Node quoted_text(Grammar& grammar, Length length, Node next) {
  if (length.min > length.max || next == kNever) return kNever;
  const auto unit = [&grammar](Node after) { return character(grammar, after); };
  return grammar.text("\"", grammar.repeat(0, length, unit, grammar.text("\"", next)));
}

// What a pattern's strings are made of: all that is raw in JSON, or has an escape of two bytes.
CharSet writable_characters() {
  return {{'\b', '\n'}, {'\f', '\r'}, {' ', '~'}, {0xa0, 0xd7ff}, {0xe000, kLastCode}};
}

// The UTF-8 of `codes`, each as a byte with the bits of `lead`, and `more` bytes after it.
Node encoded(Grammar& grammar, CodeRange codes, char32_t lead, size_t more, Node next) {
  if (codes.low > codes.high) return kNever;
  return grammar.shared({Grammar::utf8, codes.low, codes.high, lead, more, next}, [&] {
    const size_t shift = 6 * more;
    const char32_t mask = (char32_t{1} << shift) - 1;
    Node any = kNever;
    for (char32_t low = codes.low, high = 0; low <= codes.high; low = high + 1) {
      // A piece has one first byte, or else several that each take every continuation.
      const bool is_full = (low & mask) == 0 && (low | mask) <= codes.high;
      high = is_full ? ((codes.high + 1) & ~mask) - 1 : std::min<char32_t>(codes.high, low | mask);
      const Node tail =
          more == 0 ? next : encoded(grammar, {low & mask, high & mask}, 0x80, more - 1, next);
      any = grammar.either(any, grammar.bytes(static_cast<uint8_t>(lead | low >> shift),
                                              static_cast<uint8_t>(lead | high >> shift), tail));
    }
    return any;
  });
}

// One of `chars`, which are writable, in its shortest spelling.
Node character_of(Grammar& grammar, const CharSet& chars, bool is_raw, Node next) {
  Node escapes = kNever;
  for (const std::string_view pair : {"\"\"", "\\\\", "\bb", "\ff", "\nn", "\rr", "\tt"}) {
    if (is_raw || !contains(chars, pair[0])) continue;
    escapes = grammar.either(escapes, grammar.text(pair.substr(1), next));
  }
  Node any = grammar.text("\\", escapes);
  for (const CodeRange range : chars) {
    const auto add = [&](char32_t low, char32_t high, char32_t lead, size_t more) {
      const CodeRange codes = {std::max(low, range.low), std::min(high, range.high)};
      any = grammar.either(any, encoded(grammar, codes, lead, more, next));
    };
    if (is_raw) {
      add(0, '~', 0, 0);
    } else {
      add(' ', '!', 0, 0);
      add('#', '[', 0, 0);
      add(']', '~', 0, 0);
    }
    add(0x80, 0x7ff, 0xc0, 1);
    add(0x800, 0xffff, 0xe0, 2);
    add(0x10000, kLastCode, 0xf0, 3);
  }
  return any;
}

// Builds the strings that a DFA accepts and that have a length. Near a bound, a character is
// allowed only if the string can still end in time. So the lengths fall into phases, in each of
// which the same characters are allowed, and the count says when the next phase begins.
class MatchingText {
 public:
  // Without `counts`, each length is a phase of its own.
  MatchingText(Grammar& grammar, Dfa dfa, bool counts, const Quotes* quotes)
      : grammar_(grammar),
        dfa_(std::move(dfa)),
        counts_(counts),
        quotes_(quotes),
        nodes_(grammar.effort()) {
    for (const DfaState& state : dfa_) size_ += 1 + state.edges.size();
  }

  Node quoted(Length length, Node next) {
    if (length.min > length.max || next == kNever || !plan_phases(length)) return kNever;
    const Node close = grammar_.text(quotes_ == nullptr ? "\"" : quotes_->close, next);
    const Node start = node_at(0, phases_.size() - 1);
    while (!waiting_.empty()) {
      const auto [state, phase, node] = waiting_.back();
      waiting_.pop_back();
      grammar_.define(node, ways_from(state, phase, close));
    }
    return grammar_.text(quotes_ == nullptr ? "\"" : quotes_->open, start);
  }

 private:
  using States = std::vector<bool>;

  struct Phase {
    size_t begin;  // It holds once so many characters are written,
    size_t end;    // and until so many are.
    bool may_stop;
    States onward;  // Where one more character may lead.
  };

  bool leads_to(const DfaState& state, const States& targets) const {
    return std::ranges::any_of(state.edges, [&](const auto& edge) { return targets[edge.first]; });
  }

  // Those from which a string can go on to its end.
  States live_states() const {
    States live(dfa_.size());
    for (bool grew = true; std::exchange(grew, false);) {
      grammar_.effort().spend(2 * size_);
      for (size_t i = dfa_.size(); i-- > 0;) {
        if (!live[i] && (dfa_[i].accepts || leads_to(dfa_[i], live))) live[i] = grew = true;
      }
    }
    return live;
  }

  // Those with a way on in `phase`.
  States live_in(const Phase& phase) const {
    grammar_.effort().spend(sizeof(Phase) * 3 + 2 * size_);
    States live(dfa_.size());
    for (size_t i = 0; i < dfa_.size(); ++i) {
      live[i] = (phase.may_stop && dfa_[i].accepts) || leads_to(dfa_[i], phase.onward);
    }
    return live;
  }

  bool may_exceed(size_t max, const States& live) const {
    std::vector<uint32_t> reached = {0};
    // A path with more steps than there are states has a loop.
    for (size_t step = 0; step <= std::min(max, dfa_.size()) && !reached.empty(); ++step) {
      std::vector<uint32_t> further;
      for (const uint32_t state : reached) {
        grammar_.effort().spend(4 * dfa_[state].edges.size());
        for (const auto& edge : dfa_[state].edges) {
          if (live[edge.first]) further.push_back(edge.first);
        }
      }
      std::ranges::sort(further);
      reached.assign(further.begin(), std::unique(further.begin(), further.end()));
    }
    return !reached.empty();
  }

  // From the last to the first. False if there is no such string.
  bool plan_phases(Length length) {
    States live = live_states();
    if (!live[0]) return false;
    // A bound that the pattern keeps by itself needs no count.
    if (std::ranges::find_if(dfa_, &DfaState::accepts)->distance >= length.min) length.min = 0;
    if (length.max != kUnbounded && !may_exceed(length.max, live)) length.max = kUnbounded;

    if (length.max == kUnbounded) {
      phases_.push_back({length.min, kUnbounded, true, live});
    } else {
      phases_.push_back({length.max, kUnbounded, true, States(dfa_.size())});
      live = live_in(phases_.back());
    }
    while (phases_.back().begin > 0) {
      const size_t end = phases_.back().begin;
      Phase phase = {end - 1, end, end > length.min, std::move(live)};
      live = live_in(phase);
      if (counts_ && live == phase.onward) phase.begin = phase.may_stop ? length.min : 0;
      phases_.push_back(std::move(phase));
    }
    return live[0];
  }

  Node node_at(size_t state, size_t phase) {
    return nodes_.get({state, phase}, [&] {
      return std::get<2>(waiting_.emplace_back(state, phase, grammar_.declare()));
    });
  }

  // A character of `phase` has led to `state`.
  Node arrival(size_t state, size_t phase) {
    const Phase& now = phases_[phase];
    if (now.end == kUnbounded) return node_at(state, phase);
    const Node reached = node_at(state, phase - 1);
    if (!counts_) return reached;
    return nodes_.get({state, phase, now.end}, [&] {
      const bool is_one_step = now.end - now.begin == 1;
      return grammar_.count(now.end, is_one_step ? reached : node_at(state, phase), reached);
    });
  }

  Node ways_from(size_t state, size_t phase, Node close) {
    Node any = phases_[phase].may_stop && dfa_[state].accepts ? close : kNever;
    for (const auto& [target, chars] : dfa_[state].edges) {
      if (!phases_[phase].onward[target]) continue;
      any = grammar_.either(
          any, character_of(grammar_, chars, quotes_ != nullptr, arrival(target, phase)));
    }
    return any;
  }

  Grammar& grammar_;
  Dfa dfa_;
  bool counts_;
  const Quotes* quotes_;
  size_t size_ = 0;  // States and edges.
  std::vector<Phase> phases_;
  Memo nodes_;
  std::vector<std::tuple<size_t, size_t, Node>> waiting_;  // A state, a phase, and their node.
};

Node matching_text(Grammar& grammar, Languages& languages, const Strings& strings, bool counts,
                   Node next, const Quotes* quotes = nullptr) {
  Dfa dfa = languages.dfa(strings.term, writable_characters(), strings.length.max);
  return MatchingText(grammar, std::move(dfa), counts, quotes).quoted(strings.length, next);
}

}  // namespace

Node string_value(Grammar& grammar, Languages& languages, const Strings& strings,
                  const Quotes* quotes) {
  const Length length = strings.length;
  return grammar.shared(
      {Grammar::string, strings.term, length.min, length.max, quotes == nullptr ? 0U : 1U}, [&] {
        if (quotes != nullptr) {
          const Strings raw = languages.without(strings, languages.wide(quotes->close_as_pattern));
          return matching_text(grammar, languages, raw, true, kEnd, quotes);
        }
        return strings.term == kAnyString ? quoted_text(grammar, length, kEnd)
                                          : matching_text(grammar, languages, strings, true, kEnd);
      });
}

Node member_name(Grammar& grammar, Languages& languages, Strings names, Node next) {
  Length& length = names.length;
  if (length.max != kUnbounded)
    length.max = std::min(length.max, std::max(length.min, kNameLength));
  const bool is_free = names.term == kAnyString && length.min == 0 && length.max == kUnbounded;
  return is_free ? quoted_text(grammar, {}, next)
                 : matching_text(grammar, languages, names, false, next);
}

}  // namespace shears::schema
