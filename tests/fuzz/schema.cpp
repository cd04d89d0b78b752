// A schema gives a Failure, or an automaton with no dead end that accepts only JSON. An automaton's
// own bytes give a clear error, or one that is safe to run. A pattern alone gives an automaton
// whose strings PCRE2 matches too.
#include "tools/support/schema/schema.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>

#include "runtime/text/automaton.h"
#include "tests/fuzz/target.h"
#include "tests/support/temp_folder.h"
#include "tools/support/files/characters.h"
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
    "maximum exclusiveMinimum exclusiveMaximum object array string number integer boolean null "
    "pattern ^a+$ patternProperties propertyNames minProperties maxProperties multipleOf not "
    "nullable dependencies additionalItems $id $anchor #a email uri ipv6 duration int32";

// An input with a pattern is this mark, a byte for each bound on the length, and the pattern.
constexpr char kPatternMark = '/';
constexpr size_t kPatternStart = 3;
constexpr auto kPatternPieces = std::to_array<std::string_view>(
    {"a",   "b",   "é",   "😀",    "\"",      ".",    "^",     "$",      "|",
     "*",   "+",   "?",   "{2}",  "{0,3}",   "{2,}", "[a-c]", "[^a]",   "[^\\W_]",
     "\\d", "\\S", "\\n", "\\\\", "\\u20ac", "(a|)", "(ab)*", "(?=.b)", "(?!a$)"});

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

// The text, if the walk comes to its end.
std::optional<std::string> walk(const Automaton& automaton, bool compiled, Random& random) {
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
    if (next.none()) return text;
    text += one_byte(next, random);
    expect(automaton.advance(state, {&text.back(), 1}), "a next byte is taken", text);
  }
  return std::nullopt;
}

// False only if PCRE2 is sure. It reads \v as a class, and may give up on a slow pattern.
bool may_match(const std::string& pattern, const std::string& text) {
  if (pattern.find("\\v") != std::string::npos) return true;
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                    PCRE2_UTF | PCRE2_ALT_BSUX | PCRE2_NO_START_OPTIMIZE | PCRE2_NO_AUTO_POSSESS,
                    &error, &offset, nullptr),
      pcre2_code_free);
  if (code == nullptr) return true;
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  return pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0, 0,
                     match.get(), nullptr) != PCRE2_ERROR_NOMATCH;
}

std::optional<Schema> compiled_or_refused(std::string_view json) {
  try {
    return compile_schema(json, "schema");
  } catch (const Failure& failure) {
    expect_clear(failure.what(), "schema");
    return std::nullopt;
  }
}

void run_pattern(std::string_view input, Random& random) {
  const size_t min = pop_choice(input, 8);
  const size_t room = pop_choice(input, 16);  // With 0, there is no maximum.
  const std::string pattern = valid_utf8(input);
  nlohmann::json json = {{"pattern", pattern}, {"minLength", min}};
  if (room > 0) json["maxLength"] = min + room - 1;
  const std::optional<Schema> schema = compiled_or_refused(dump_json(json));
  for (int round = 0; schema && round < 4; ++round) {
    const auto written = walk(unwrap(Automaton::parse(schema->automaton)), true, random);
    if (!written) continue;
    const auto text = parse_json(*written, "the accepted text").get<std::string>();
    const size_t length = count_characters(text);
    expect(length >= min && (room == 0 || length < min + room), "the length fits", *written);
    expect(may_match(pattern, text), "PCRE2 finds the pattern", *written);
  }
}

void mutate_pattern(std::string& input, Random& random) {
  if (input.size() < kPatternStart) return;
  const size_t start = kPatternStart + below(input.size() - kPatternStart + 1, random);
  const size_t size = below(std::min<size_t>(input.size() - start, 8) + 1, random);
  if (below(4, random) > 0) {
    input.replace(start, size / 4, one_of(kPatternPieces, random));
  } else {
    input.insert(start + size, ")").insert(start, one_of(std::array{"(", "(?=", "(?!"}, random));
  }
}

std::vector<std::string> schema_seeds() {
  std::vector<std::string> inputs = {"{}", R"({"type":"number","minimum":-2.5,"maximum":1e3})"};
  const std::filesystem::path tests = SHEARS_FIXTURES "/../tools/support/schema";
  for (const char* folder : {"schemas", "dialects"}) {
    for (const auto& file : std::filesystem::directory_iterator(tests / folder)) {
      const Schema schema = compile_schema(read_file(file), "seed");
      inputs.push_back(schema.shown);
      if (schema.automaton.size() < 1024) inputs.push_back(text_of(schema.automaton));
    }
  }
  for (const char* pattern : {R"(/00^\d{3}-[A-Z]+$)", "/2:^(a|bc)*é?$", R"(/08\.(?:js|c)$)",
                              R"(/19^(?!.*--)(?=.*\d)[\w-]+$)", "/00^[^,]{2,5}$"}) {
    inputs.emplace_back(pattern);
  }
  std::ranges::sort(inputs);
  return inputs;
}

void mutate_schema(std::string& input, Random& random) {
  if (input.starts_with(kPatternMark)) return mutate_pattern(input, random);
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
  if (input.starts_with(kPatternMark)) return run_pattern(input.substr(1), random);
  if (const std::optional<Schema> schema = compiled_or_refused(input)) {
    walk(unwrap(Automaton::parse(schema->automaton)), true, random);
  }
}

}  // namespace

const Target kSchema = {"schema", schema_seeds, run_schema, mutate_schema, 1 << 12};

}  // namespace shears::fuzz
