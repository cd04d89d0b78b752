// The tokens that an automaton lets a reply go on with.
#pragma once

#include <bitset>
#include <cstdint>

#include "runtime/text/automaton.h"
#include "runtime/text/tokenizer.h"

namespace shears {

// A view, for the drawing of one token.
class TokenFilter {
 public:
  TokenFilter(const Tokenizer& tokenizer, const Automaton& automaton, const Automaton::State& state)
      : tokenizer_(tokenizer),
        automaton_(automaton),
        state_(state),
        next_bytes_(automaton.next_bytes(state)),
        may_end_(automaton.accepts(state)) {}

  bool allows(Token token) const {
    const std::string_view bytes = tokenizer_.piece(token);
    if (bytes.empty()) return may_end_ && tokenizer_.ends_generation(token);
    if (!next_bytes_[static_cast<uint8_t>(bytes[0])]) return false;
    Automaton::State after = state_;
    return automaton_.advance(after, bytes) && (may_end_ || !tokenizer_.ends_generation(token));
  }

 private:
  const Tokenizer& tokenizer_;
  const Automaton& automaton_;
  const Automaton::State& state_;
  std::bitset<256> next_bytes_;
  bool may_end_;
};

}  // namespace shears
