// An automaton over bytes, which says what a reply may go on with. docs/schemas.md describes the
// file.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/base/limits.h"
#include "runtime/base/status.h"

namespace shears {

// A view of a file's bytes, which may lie at any address and must outlive it. Any file that parses
// is safe to run. Only one from the compiler is sure to have no dead end: a state that neither
// accepts nor takes a byte.
class Automaton {
 public:
  struct Frame {
    uint16_t instruction = 0;
    uint16_t count = 0;  // Of a string's characters, say, or an array's items.
  };

  // Plain bytes.
  struct State {
    Frame frame;
    uint16_t depth = 0;
    std::array<Frame, limits::kAutomatonCalls> callers{};
  };

  static Result<Automaton> parse(std::span<const std::byte> file);

  State start() const { return {}; }
  // False if the text cannot go on with `bytes`. The state is then of no use.
  bool advance(State& state, std::string_view bytes) const;
  // Those that advance() takes next. There are none once the text must end.
  std::bitset<256> next_bytes(const State& state) const;
  // Whether the text may end here.
  bool accepts(const State& state) const;

 private:
  explicit Automaton(std::span<const std::byte> code) : code_(code) {}

  std::span<const std::byte> code_;
};

}  // namespace shears
