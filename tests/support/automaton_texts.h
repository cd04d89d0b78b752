// Asks an automaton about whole texts, and makes up texts that it accepts.
#pragma once

#include <doctest/doctest.h>

#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/automaton.h"
#include "runtime/text/random.h"

namespace shears {

// The bytes of a file.
inline std::string automaton_of(const std::vector<automaton_format::Instruction>& code) {
  const automaton_format::Header header = {automaton_format::kMagic, automaton_format::kVersion,
                                           static_cast<uint32_t>(code.size())};
  std::string file(reinterpret_cast<const char*>(&header), sizeof(header));
  return file.append(reinterpret_cast<const char*>(code.data()), std::span(code).size_bytes());
}

inline bool accepts_text(const Automaton& automaton, std::string_view text) {
  Automaton::State state = automaton.start();
  return automaton.advance(state, text) && automaton.accepts(state);
}

// One of `bytes`, which has some. It is often one that closes something, so that a text ends.
inline char random_byte(const std::bitset<256>& bytes, Random& random) {
  for (const char closer : {'"', ']', '}'}) {
    if (bytes[closer] && random.next() % 4 == 0) return closer;
  }
  std::string choices;
  for (size_t byte = 0; byte < bytes.size(); ++byte) {
    if (bytes[byte]) choices += static_cast<char>(byte);
  }
  return choices[static_cast<size_t>(random.next() % choices.size())];
}

// It fails the test at a dead end.
inline std::string random_text(const Automaton& automaton, Random& random) {
  Automaton::State state = automaton.start();
  std::string text;
  while (true) {
    const std::bitset<256> next = automaton.next_bytes(state);
    if (automaton.accepts(state) && (next.none() || random.next() % 8 == 0)) return text;
    REQUIRE_MESSAGE(next.any(), "a dead end after ", text);
    text += random_byte(next, random);
    REQUIRE(automaton.advance(state, {&text.back(), 1}));
  }
}

}  // namespace shears
