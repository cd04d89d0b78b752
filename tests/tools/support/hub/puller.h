// A fixture that runs `shears pull` with a cache and a mock hub of its own.
#pragma once

#include <doctest/doctest.h>

#include <array>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "tests/support/mentions.h"
#include "tests/support/run_program.h"
#include "tests/support/temp_folder.h"
#include "tests/support/tiny_model.h"
#include "tests/tools/support/hub/mock_hub.h"

namespace shears {

inline std::string random_bytes(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

inline std::string gguf_of(const TinyModel& model) {
  const std::vector<std::byte> bytes = model.bytes();
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A file that would run, of exactly `size` bytes. What follows the weights depends on `seed`.
inline std::string runnable_file(uint32_t seed, size_t size = 100'000) {
  static const std::string model = gguf_of(minimal_model({}));
  return model + random_bytes(size - model.size(), seed);
}

// The two files of a split model. `second` may have other tensors than `first`.
inline std::array<std::string, 2> split_in_two(TinyModel first, TinyModel second) {
  first.tensors.resize(1);
  first.metadata["split.count"] = uint32_t{2};
  second.tensors.erase(second.tensors.begin());
  second.metadata = {{"split.no", uint32_t{1}}};
  return {gguf_of(first), gguf_of(second)};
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

  Outcome shears(const std::vector<std::string>& arguments) const {
    return run_program(
        {.arguments = arguments, .environment = environment, .directory = home.path()});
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
  std::string model = runnable_file(1);
  Environment environment = {
      {"SHEARS_CACHE", cache},          {"HF_ENDPOINT", hub.endpoint()},
      {"HF_HUB_OFFLINE", std::nullopt}, {"HF_HUB_DOWNLOAD_TIMEOUT", std::nullopt},
      {"HF_TOKEN", std::nullopt},       {"no_proxy", "*"},
      {"HF_HUB_CACHE", home / "theirs"}};
};

}  // namespace shears
