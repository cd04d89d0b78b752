#include "runtime/text/automaton.h"

#include <doctest/doctest.h>

#include <string>
#include <type_traits>
#include <vector>

#include "tests/support/automaton_texts.h"
#include "tests/support/mentions.h"
#include "tests/support/numbers.h"
#include "tests/support/temp_folder.h"

namespace shears {
namespace {

using automaton_format::Instruction;
using automaton_format::Operation;

static_assert(std::is_trivially_copyable_v<Automaton::State>);

// Of {"type": "array", "maxItems": 2, "items": {"anyOf": [
//      {"prefixItems": [{"const": 1}, {"const": true}], "minItems": 2, "maxItems": 2},
//      {"prefixItems": [{"enum": [1, 12]}, {"const": null}], "minItems": 2, "maxItems": 2}]}}
// which takes every operation, and a routine with two exits.
std::string stored() { return read_file(SHEARS_FIXTURES "/pairs-v1.automaton"); }
constexpr std::string_view kPairs = "[[1, true],\n  [12,null]]";

Result<Automaton> parse(std::string_view file) {
  return Automaton::parse(std::as_bytes(std::span(file)));
}

std::string file_of(const std::vector<Instruction>& code) {
  const automaton_format::Header header = {automaton_format::kMagic, automaton_format::kVersion,
                                           static_cast<uint32_t>(code.size())};
  std::string file(reinterpret_cast<const char*>(&header), sizeof header);
  for (const Instruction& one : code) file.append(reinterpret_cast<const char*>(&one), sizeof one);
  return file;
}

// Checks that advance() and next_bytes() agree along kPairs, as far as the automaton takes it.
void check_consistent(const Automaton& automaton, std::string_view probes) {
  Automaton::State state = automaton.start();
  for (const char c : kPairs) {
    const std::bitset<256> next = automaton.next_bytes(state);
    for (const char probe : probes) {
      Automaton::State copy = state;
      REQUIRE(automaton.advance(copy, {&probe, 1}) == next[static_cast<uint8_t>(probe)]);
    }
    if (!automaton.advance(state, {&c, 1})) return;
  }
}

TEST_CASE("an automaton of version 1, as shears schema first wrote it, opens at any address") {
  for (size_t shift = 0; shift < 4; ++shift) {
    const std::string file = std::string(shift, ' ') + stored();
    const Result<Automaton> automaton = parse(std::string_view(file).substr(shift));
    REQUIRE(automaton.ok());
    for (const std::string_view text : {kPairs, {"[]"}, {"[[1,null]]"}}) {
      CHECK(accepts_text(*automaton, text));
    }
    for (const char* text : {"", "[", "[] ", "[[12,true]]", "[[1,true],[1,true],[1,true]]"}) {
      CHECK_FALSE(accepts_text(*automaton, text));
    }
  }
}

TEST_CASE("the next bytes are those that an automaton takes, and there are none at the end") {
  const std::string file = stored();
  const Automaton automaton = *parse(file);
  std::string every_byte;
  for (int byte = 0; byte < 256; ++byte) every_byte += static_cast<char>(byte);
  check_consistent(automaton, every_byte);

  Automaton::State state = automaton.start();
  REQUIRE(automaton.advance(state, kPairs));
  CHECK(automaton.next_bytes(state).none());
  CHECK(automaton.advance(state, ""));
  CHECK(automaton.accepts(state));
}

TEST_CASE("an automaton that is cut or has bytes added is refused") {
  const std::string file = stored();
  for (size_t size = 0; size < file.size(); ++size) {
    CHECK(parse(file.substr(0, size)).status().code() == Code::bad_file);
  }
  check_mentions(parse(file + "x").status().message(), "its header says");
}

TEST_CASE("an automaton's faults are named") {
  std::string later = stored();
  later[8] = 2;
  CHECK(parse(later).status().code() == Code::unsupported);
  check_mentions(parse(later).status().message(), "has version 2; this build reads 1");
  check_mentions(parse(R"({"type": "object"})").status().message(), "shears schema makes one");
  check_mentions(parse(file_of({})).status().message(), "has 0 instructions");
  check_mentions(parse(file_of({{Operation::jump, 0, 1}})).status().message(), "instruction 0");
}

TEST_CASE("an automaton that is damaged at any byte is refused, or runs within its bytes") {
  const std::string file = stored();
  const Guarded<char> copy(std::vector<char>(file.begin(), file.end()));
  size_t opened = 0;
  for (size_t i = 0; i < file.size(); ++i) {
    for (const int flip : {0x01, 0x04, 0xff}) {
      copy[i] = static_cast<char>(file[i] ^ flip);
      const Result<Automaton> automaton = parse({copy.data(), file.size()});
      if (!automaton.ok()) continue;
      ++opened;
      CHECK(i >= sizeof(automaton_format::Header));
      check_consistent(*automaton, "[], 1\xff");
    }
    copy[i] = file[i];
  }
  CHECK(opened > 0);
}

TEST_CASE("instructions that go nowhere take no text") {
  const std::vector<std::vector<Instruction>> programs = {
      {{Operation::jump, 0, 0}},                              // A circle.
      {{Operation::call, 0, 0}},                              // Calls without end.
      {{Operation::leave, 0, 0}},                             // A return without a call.
      {{Operation::call, 0, 1}, {Operation::leave, 900, 0}},  // A return beyond the end.
      {{Operation::count, 0, 0}},                             // A step beyond the end.
  };
  for (const std::vector<Instruction>& code : programs) {
    const std::string file = file_of(code);
    const Result<Automaton> automaton = parse(file);
    REQUIRE(automaton.ok());
    Automaton::State state = automaton->start();
    CHECK(automaton->next_bytes(state).none());
    CHECK_FALSE(automaton->accepts(state));
    CHECK_FALSE(automaton->advance(state, "a"));
  }
}

}  // namespace
}  // namespace shears
