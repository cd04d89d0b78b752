// The tokens that an automaton lets a reply go on with.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <span>

#include "runtime/text/automaton.h"
#include "runtime/text/tokenizer.h"

namespace shears {

// A view, for the drawing of one token.
class TokenFilter {
 public:
  // The `spelled` tokens stand for their spellings.
  TokenFilter(const Tokenizer& tokenizer, const Automaton& automaton, const Automaton::State& state,
              std::span<const Token> spelled = {})
      : tokenizer_(tokenizer),
        spelled_(spelled),
        automaton_(automaton),
        state_(state),
        next_bytes_(automaton.next_bytes(state)),
        may_end_(automaton.accepts(state)) {}

  std::string_view bytes_of(Token token) const {
    const std::string_view bytes = tokenizer_.piece(token);
    return bytes.empty() && std::ranges::count(spelled_, token) > 0 ? tokenizer_.spelled(token)
                                                                    : bytes;
  }

  bool allows(Token token) const {
    const std::string_view bytes = bytes_of(token);
    if (bytes.empty()) return may_end_ && tokenizer_.ends_generation(token);
    if (!next_bytes_[static_cast<uint8_t>(bytes[0])]) return false;
    Automaton::State after = state_;
    return automaton_.advance(after, bytes) && (may_end_ || !tokenizer_.ends_generation(token));
  }

 private:
  const Tokenizer& tokenizer_;
  std::span<const Token> spelled_;
  const Automaton& automaton_;
  const Automaton::State& state_;
  std::bitset<256> next_bytes_;
  bool may_end_;
};

}  // namespace shears
