// An automaton's file: a header and a list of instructions. docs/schemas.md describes it.
#pragma once

#include <array>
#include <cstdint>

#include "runtime/base/limits.h"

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
