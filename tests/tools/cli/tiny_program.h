// The shears program on a tiny model in a file.
#pragma once

#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "tests/support/mentions.h"
#include "tests/support/run_program.h"
#include "tests/support/temp_folder.h"
#include "tests/support/tiny_model.h"

namespace shears {

using Words = std::vector<std::string>;

class TinyProgram {
 public:
  explicit TinyProgram(const TinyModel& model = TinyModel()) { model.save(folder / "tiny.gguf"); }

  Invocation invocation(Words arguments, std::optional<std::string> input = {}) const {
    return {
        .arguments = std::move(arguments),
        .environment = {{"SHEARS_MODEL", folder / "tiny.gguf"}, {"SHEARS_CACHE", folder / "cache"}},
        .input = std::move(input),
        .directory = folder.path()};
  }
  Outcome run(Words arguments, std::optional<std::string> input = {}) const {
    return run_program(invocation(std::move(arguments), std::move(input)));
  }

  nlohmann::json json(Words arguments, std::optional<std::string> input = {}) const {
    arguments.emplace_back("--json");
    const Outcome outcome = run(std::move(arguments), std::move(input));
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    return nlohmann::json::parse(outcome.out);
  }

  void check_refuses(Words arguments, int status, const std::string& message) const {
    const Outcome outcome = run(std::move(arguments));
    CHECK(outcome.status == status);
    CHECK(outcome.out.empty());
    check_mentions(outcome.err, message);
  }

  TempFolder folder;
};

inline std::string text_of(size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += "the thing went " + std::to_string(text.size()) + " miles\n";
  return text.substr(0, bytes);
}

}  // namespace shears
