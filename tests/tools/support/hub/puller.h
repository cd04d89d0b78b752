// A fixture that runs `shears pull` with a cache and a mock hub of its own.
#pragma once

#include <doctest/doctest.h>

#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "tests/support/mentions.h"
#include "tests/support/run_program.h"
#include "tests/support/temp_folder.h"
#include "tests/tools/support/hub/mock_hub.h"

namespace shears {

inline std::string random_bytes(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

struct Puller {
  static constexpr const char* kGguf = "owner/name:m.gguf";

  Puller() { hub.publish({{"m.gguf", model}}); }

  Invocation invocation(std::vector<std::string> arguments = {kGguf}) const {
    arguments.insert(arguments.begin(), "pull");
    return {.arguments = arguments, .environment = environment, .directory = home.path()};
  }
  Outcome pull(const std::vector<std::string>& arguments = {kGguf}) const {
    return run_program(invocation(arguments));
  }

  // The path that a pull printed, which must have succeeded.
  static std::filesystem::path path_from(const Outcome& outcome) {
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    REQUIRE(outcome.out.ends_with('\n'));
    return outcome.out.substr(0, outcome.out.size() - 1);
  }

  void check_pulled(const Outcome& outcome) const {
    CHECK((read_file(path_from(outcome)) == model));
    CHECK(files_under(cache).size() == 1);
  }

  void check_refused(const Outcome& outcome, const std::string& message) const {
    CHECK(outcome.status == 1);
    CHECK(outcome.out.empty());
    check_mentions(outcome.err, message);
    CHECK(files_under(cache / "v1/hub").empty());
  }

  static std::vector<std::filesystem::path> files_under(const std::filesystem::path& folder) {
    std::vector<std::filesystem::path> files;
    std::error_code absent;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, absent)) {
      if (entry.is_regular_file()) files.push_back(entry);
    }
    return files;
  }

  TempFolder home;
  std::filesystem::path cache = home / "cache";
  MockHub hub;
  // It begins as a GGUF file with no keys and no tensors.
  std::string model = random_bytes(100'000, 1).replace(0, 24, "GGUF\3" + std::string(19, '\0'));
  Environment environment = {
      {"SHEARS_CACHE", cache},          {"HF_ENDPOINT", hub.endpoint()},
      {"HF_HUB_OFFLINE", std::nullopt}, {"HF_HUB_DOWNLOAD_TIMEOUT", std::nullopt},
      {"HF_TOKEN", std::nullopt},       {"no_proxy", "*"}};
};

}  // namespace shears
