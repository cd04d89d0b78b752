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

// The file is a header and a list of instructions.
namespace shears::automaton_format {

inline constexpr std::array<char, 8> kMagic = {'S', 'H', 'E', 'A', 'R', 'S', 'A', 'U'};
inline constexpr uint32_t kVersion = 1;

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t instructions;
};

// Only the first two look at the byte, and an instruction that does not go elsewhere is followed
// by the next. So from any state there is one path, and the byte decides only where to leave it.
enum class Operation : uint16_t {
  match,   // If the byte is in the operand's range, takes it and goes to the target.
  expect,  // The same, but refuses any other byte.
  jump,    // Goes to the target.
  count,   // Adds one to the count, and goes to the target if it is still below the operand.
  call,    // Goes to the target, with a count of its own that starts at 0.
  leave,   // Returns to after the call, and skips as many instructions as the operand says.
  accept,  // The text may end here, and takes no byte.
};

struct Instruction {
  Operation operation;
  uint16_t operand;  // A range has its first byte in the low half, and its last in the high half.
  uint16_t target;
};

inline constexpr size_t kMaxInstructions =
    (limits::kAutomatonBytes - sizeof(Header)) / sizeof(Instruction);

static_assert(sizeof(Header) == 16 && sizeof(Instruction) == 6, "files are read in place");
static_assert(kMaxInstructions <= UINT16_MAX && limits::kAutomatonCount <= UINT16_MAX);

}  // namespace shears::automaton_format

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
