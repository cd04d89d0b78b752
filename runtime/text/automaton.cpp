#include "runtime/text/automaton.h"

#include <cinttypes>
#include <cstring>

#include "runtime/model/gguf.h"

namespace shears {
namespace {

using automaton_format::Header;
using automaton_format::Instruction;
using automaton_format::Operation;

enum class Stop : uint8_t { taken, accepted, refused };

// Follows the one path from `state`, and offers each range of bytes on it to `takes`. What parse()
// cannot know is checked here: where a return lands, the depth of calls, and that the path ends.
template <class Takes>
Stop follow(std::span<const std::byte> code, Automaton::State& state, Takes takes) {
  Automaton::Frame& frame = state.frame;
  for (size_t step = 0; step < limits::kAutomatonSteps; ++step) {
    const size_t offset = frame.instruction++ * sizeof(Instruction);
    if (offset >= code.size()) return Stop::refused;
    Instruction now;
    std::memcpy(&now, &code[offset], sizeof now);

    if (now.operation <= Operation::expect) {
      if (takes(now.operand & 0xffU, unsigned{now.operand} >> 8)) {
        frame.instruction = now.target;
        return Stop::taken;
      }
      if (now.operation == Operation::expect) return Stop::refused;
    } else if (now.operation == Operation::count) {
      if (++frame.count < now.operand) frame.instruction = now.target;
    } else if (now.operation == Operation::jump) {
      frame.instruction = now.target;
    } else if (now.operation == Operation::call) {
      if (state.depth == state.callers.size()) return Stop::refused;
      state.callers[state.depth++] = frame;
      frame = {.instruction = now.target};
    } else if (now.operation == Operation::leave) {
      if (state.depth == 0) return Stop::refused;
      frame = state.callers[--state.depth];
      frame.instruction = static_cast<uint16_t>(frame.instruction + now.operand);
    } else {
      return Stop::accepted;
    }
  }
  return Stop::refused;
}

Status check_header(const Header& header, size_t code_bytes) {
  if (header.magic != automaton_format::kMagic) {
    return fail(Code::bad_file, "this is not an automaton; shears schema makes one");
  }
  if (header.version != automaton_format::kVersion) {
    return fail(Code::unsupported,
                "the automaton has version %" PRIu32 "; this build reads %" PRIu32, header.version,
                automaton_format::kVersion);
  }
  if (header.instructions == 0 || header.instructions > automaton_format::kMaxInstructions) {
    return fail(Code::bad_file, "the automaton has %" PRIu32 " instructions; expected 1 to %zu",
                header.instructions, automaton_format::kMaxInstructions);
  }
  const size_t expected = header.instructions * sizeof(Instruction);
  if (code_bytes == expected) return {};
  return fail(Code::bad_file, "the automaton has %zu bytes of instructions; its header says %zu",
              code_bytes, expected);
}

}  // namespace

Result<Automaton> Automaton::parse(std::span<const std::byte> file) {
  Cursor cursor(file);
  const auto header = cursor.read<Header>();
  const std::span<const std::byte> code = cursor.rest();
  SHEARS_TRY(check_header(header, code.size()));
  for (uint32_t i = 0; i < header.instructions; ++i) {
    const auto instruction = cursor.read<Instruction>();
    if (instruction.operation > Operation::accept || instruction.target >= header.instructions) {
      return fail(Code::bad_file, "the automaton's instruction %" PRIu32 " is damaged", i);
    }
  }
  return Automaton(code);
}

bool Automaton::advance(State& state, std::string_view bytes) const {
  for (const char c : bytes) {
    const unsigned byte = static_cast<uint8_t>(c);
    const auto holds = [byte](unsigned low, unsigned high) { return low <= byte && byte <= high; };
    if (follow(code_, state, holds) != Stop::taken) return false;
  }
  return true;
}

std::bitset<256> Automaton::next_bytes(const State& state) const {
  std::bitset<256> bytes;
  State ahead = state;
  follow(code_, ahead, [&bytes](unsigned low, unsigned high) {
    for (unsigned byte = low; byte <= high; ++byte) bytes[byte] = true;
    return false;
  });
  return bytes;
}

bool Automaton::accepts(const State& state) const {
  State ahead = state;
  return follow(code_, ahead, [](unsigned, unsigned) { return false; }) == Stop::accepted;
}

}  // namespace shears
