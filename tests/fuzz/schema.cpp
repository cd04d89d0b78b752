// A schema gives a Failure, or an automaton with no dead end that accepts only JSON. An automaton's
// own bytes give a clear error, or one that is safe to run.
#include "tools/support/schema/schema.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "runtime/text/automaton.h"
#include "tests/fuzz/target.h"
#include "tests/support/temp_folder.h"
#include "tools/support/files/json.h"
#include "tools/support/program/failure.h"

namespace shears::fuzz {
namespace {

using automaton_format::Header;
using automaton_format::Instruction;
using automaton_format::kMagic;

constexpr size_t kMaxTextBytes = 200;
constexpr std::string_view kSchemaWords =
    "type enum const anyOf oneOf allOf discriminator propertyName $ref # #/$defs/a #/properties/a "
    "#/items $defs definitions a properties required additionalProperties items prefixItems "
    "minItems maxItems uniqueItems minLength maxLength format date time date-time uuid minimum "
    "maximum exclusiveMinimum exclusiveMaximum object array string number integer boolean null";

bool is_automaton(std::string_view input) {
  return input.starts_with(std::string_view(kMagic.data(), kMagic.size()));
}

// One of `bytes`, which has some. It is often one that closes something, so that a text ends.
char one_byte(const std::bitset<256>& bytes, Random& random) {
  size_t byte = below(2, random) == 0 ? one_of(std::array{'"', ']', '}'}, random) : 0;
  if (byte == 0 || !bytes[byte]) byte = below(bytes.size(), random);
  while (!bytes[byte]) byte = (byte + 1) % bytes.size();
  return static_cast<char>(byte);
}

void walk(const Automaton& automaton, bool compiled, Random& random) {
  Automaton::State state = automaton.start();
  for (std::string text; text.size() < kMaxTextBytes;) {
    const std::bitset<256> next = automaton.next_bytes(state);
    const bool accepts = automaton.accepts(state);
    if (compiled) expect(accepts || next.any(), "there is no dead end", text);
    if (compiled && accepts) parse_json(text, "the accepted text " + text);

    const auto other = static_cast<char>(random.next());
    Automaton::State copy = state;
    expect(automaton.advance(copy, {&other, 1}) == next[static_cast<uint8_t>(other)],
           "next_bytes() agrees with advance()", text);
    if (next.none()) return;
    text += one_byte(next, random);
    expect(automaton.advance(state, {&text.back(), 1}), "a next byte is taken", text);
  }
}

std::vector<std::string> schema_seeds() {
  std::vector<std::string> inputs = {"{}", R"({"type":"number","minimum":-2.5,"maximum":1e3})"};
  for (const auto& file :
       std::filesystem::directory_iterator(SHEARS_FIXTURES "/../tools/support/schema/schemas")) {
    const Schema schema = compile_schema(read_file(file), "seed");
    inputs.push_back(schema.shown);
    if (schema.automaton.size() < 1024) inputs.push_back(text_of(schema.automaton));
  }
  std::ranges::sort(inputs);
  return inputs;
}

void mutate_schema(std::string& input, Random& random) {
  if (!is_automaton(input)) return mutate_json(input, kSchemaWords, random);
  if (input.size() < sizeof(Header) + sizeof(Instruction)) return;
  const size_t words = (input.size() - sizeof(Header)) / sizeof(uint16_t);
  const size_t bound = one_of(std::array<size_t, 3>{8, words / 3 + 2, 1 << 16}, random);
  const auto word = static_cast<uint16_t>(below(bound, random));
  std::memcpy(&input[sizeof(Header) + sizeof(word) * below(words, random)], &word, sizeof(word));
}

void run_schema(std::string_view input) {
  Random random(input.size());
  if (is_automaton(input)) {
    const Result<Automaton> automaton = Automaton::parse(bytes_of(input));
    if (automaton.ok()) walk(*automaton, false, random);
    return;
  }
  Schema schema;
  try {
    schema = compile_schema(input, "schema");
  } catch (const Failure& failure) {
    return expect_clear(failure.what(), "schema");
  }
  walk(unwrap(Automaton::parse(schema.automaton)), true, random);
}

}  // namespace

const Target kSchema = {"schema", schema_seeds, run_schema, mutate_schema, 1 << 12};

}  // namespace shears::fuzz
