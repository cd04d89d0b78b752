#include <doctest/doctest.h>

#include <filesystem>
#include <string>

#include "tests/support/run_program.h"
#include "tests/support/temp_folder.h"
#include "tests/tools/support/schema/checks.h"

namespace shears {
namespace {

TEST_CASE("every example schema compiles to a small automaton without dead ends") {
  size_t examples = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(SHEARS_FIXTURES "/../tools/support/schema/schemas")) {
    const Schema schema = read_schema(entry.path());
    CHECK(schema.automaton.size() < 8192);
    check_texts(schema.shown, {}, {""});
    ++examples;
  }
  CHECK(examples == 20);
}

TEST_CASE("shears schema writes the automaton of a file, even one from Windows") {
  const TempFolder folder;
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string("{\r\n\"const\": 7}\r\n")) utf16 += {c, '\0'};
  write_file(folder / "seven.json", utf16);
  const Outcome outcome = run_program(
      {.arguments = {"schema", "seven.json", "-o", "seven.automaton"}, .directory = folder.path()});
  REQUIRE(outcome.status == 0);
  const std::string file = read_file(folder / "seven.automaton");
  CHECK(accepts_text(unwrap(Automaton::parse(std::as_bytes(std::span(file)))), "7"));
  check_mentions(outcome.out, std::to_string(file.size()) + " bytes");
}

TEST_CASE("shears schema does not write over the schema that it reads") {
  const TempFolder folder;
  write_file(folder / "any.json", "{}");
  const Outcome outcome = run_program(
      {.arguments = {"schema", "any.json", "-o", "./any.json"}, .directory = folder.path()});
  CHECK(outcome.status == 2);
  check_mentions(outcome.err, "-o would replace the schema");
  CHECK(read_file(folder / "any.json") == "{}");
}

TEST_CASE("no -o replaces a saved state") {
  const TempFolder folder;
  const std::string model = SHEARS_FIXTURES "/converted-gemma3.gguf";
  const std::string source = SHEARS_FIXTURES "/families/gemma3";
  const auto run = [&](const std::vector<std::string>& arguments) {
    return run_program({.arguments = arguments, .input = "{}", .directory = folder.path()});
  };
  REQUIRE(run({"run", "-m", model, "-p", "hi", "-n", "1", "--prompt-cache", "new"}).status == 0);
  for (const std::string& state :
       {read_file(folder / "new"), read_file(SHEARS_FIXTURES "/chat-v1.state")}) {
    write_file(folder / "saved", state);
    for (const std::vector<std::string>& command :
         {std::vector<std::string>{"schema", "-", "-o", "saved"},
          {"convert", source, "-o", "saved"},
          {"pull", model, "-o", "saved"},
          {"analyze", "-m", model, "-f", source + "/config.json", "-o", "saved"},
          {"calibrate", "-m", model, "-o", "saved"}}) {
      INFO(command[0]);
      const Outcome outcome = run(command);
      CHECK(outcome.status == 1);
      check_mentions(outcome.err, "so it is not replaced");
      CHECK((read_file(folder / "saved") == state));
    }
  }
}

TEST_CASE("shears schema checks a piped schema, and writes nothing for a bad one") {
  const Outcome good = run_program({.arguments = {"schema", "-"}, .input = R"({"x-a": 1})"});
  check_mentions(good.err, R"(warning: standard input: unknown keywords are ignored: "x-a")");
  CHECK(good.status == 0);
  check_mentions(good.out, "The schema is supported");

  const TempFolder folder;
  const Outcome bad =
      run_program({.arguments = {"schema", "-", "-o", folder / "out"}, .input = R"({"if": {}})"});
  CHECK(bad.status == 1);
  check_mentions(bad.err, R"(standard input: "if" at #/if is not supported)");
  CHECK(std::filesystem::is_empty(folder.path()));
  CHECK(run_program({.arguments = {"schema"}}).status == 2);
}

}  // namespace
}  // namespace shears
