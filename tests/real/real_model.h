// The shears program on SmolLM2-135M-Instruct, which the first run downloads into the build folder.
#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "tests/support/run_program.h"
#include "tests/support/skip.h"

namespace shears {

// Skips the whole test program if the hub does not give the model.
inline std::string pull_real_model(
    const std::string& type, const std::string& name = "HuggingFaceTB/SmolLM2-135M-Instruct") {
  const char* offline = std::getenv("HF_HUB_OFFLINE");
  const Outcome outcome =
      run_program({.arguments = {"pull", name, "--type", type},
                   .environment = {{"SHEARS_CACHE", SHEARS_TEST_CACHE},
                                   {"HF_HUB_OFFLINE", offline == nullptr ? "0" : offline}}});
  if (outcome.status == 0) return outcome.out.substr(0, outcome.out.find('\n'));
  const std::string error =
      outcome.err.substr(std::min(outcome.err.rfind("error: "), outcome.err.size()));
  for (const char* unreachable :
       {"Check the network", "HF_HUB_OFFLINE", "Access is refused", "The hub limits"}) {
    if (error.find(unreachable) != std::string::npos) skip("the model cannot be had: " + error);
  }
  FAIL(outcome.err);
  return {};
}

inline nlohmann::json json_from(std::vector<std::string> arguments, const std::string& model,
                                std::optional<std::string> input = {}) {
  arguments.insert(arguments.end(), {"-m", model, "--json"});
  const Outcome outcome = run_program({.arguments = arguments, .input = std::move(input)});
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  return nlohmann::json::parse(outcome.out);
}

}  // namespace shears
