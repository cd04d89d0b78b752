// The shears program on SmolLM2-135M-Instruct, which the first run downloads into the build folder.
#pragma once

#include <doctest/doctest.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "tests/support/run_program.h"
#include "tests/support/skip.h"

namespace shears {

// Skips the whole test program if hub.py finds that the hub is out of reach.
inline std::string pull_real_model(
    const std::string& type, const std::string& name = "HuggingFaceTB/SmolLM2-135M-Instruct") {
  std::FILE* output = popen((SHEARS_PULL " " + name + " --type " + type).c_str(), "r");
  REQUIRE(output != nullptr);
  std::string path;
  for (int byte = 0; (byte = std::fgetc(output)) != EOF && byte != '\n';) {
    path += static_cast<char>(byte);
  }
  const int status = pclose(output);
  if (WIFEXITED(status) && WEXITSTATUS(status) == kSkipped) std::exit(kSkipped);
  REQUIRE(status == 0);
  return path;
}

inline nlohmann::json json_from(std::vector<std::string> arguments, const std::string& model,
                                std::optional<std::string> input = {}) {
  arguments.insert(arguments.end(), {"-m", model, "--json"});
  const Outcome outcome = run_program({.arguments = arguments, .input = std::move(input)});
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  return nlohmann::json::parse(outcome.out);
}

}  // namespace shears
