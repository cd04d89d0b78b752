// Usage: fuzzer TARGET [libFuzzer's flags] [CORPUS | INPUT...]
//
// It starts from the target's seeds and any corpus, or only runs the inputs that are named.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "runtime/base/status.h"
#include "tests/fuzz/target.h"
#include "tests/support/temp_folder.h"

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max);

namespace shears::fuzz {
namespace {

const Target* chosen = nullptr;

const Target& find_target(std::string_view name) {
  const std::array targets = {&kCalls,  &kConvert, &kGguf,     &kProfile,
                              &kSchema, &kState,   &kTemplate, &kText};
  for (const Target* target : targets) {
    if (target->name == name) return *target;
  }
  std::fprintf(stderr, "Name a target first: %s\n",
               NameList(targets, [](const Target* target) { return target->name.data(); }).c_str());
  std::exit(2);
}

std::string write_seeds() {
  static const TempFolder folder;
  size_t number = 0;
  for (const std::string& seed : chosen->seeds()) {
    expect(seed.size() <= chosen->max_bytes, "a seed fits");
    write_file(folder / std::to_string(number++), seed);
  }
  return folder.path();
}

std::vector<std::string> arguments_for_libfuzzer(std::span<char*> given) {
  std::vector<std::string> arguments = {given[0], "-timeout=60", "-close_fd_mask=2",
                                        "-max_len=" + std::to_string(chosen->max_bytes)};
  arguments.insert(arguments.end(), given.begin() + 2, given.end());
  if (!std::filesystem::is_regular_file(given.back())) arguments.push_back(write_seeds());
  return arguments;
}

}  // namespace

void mutate_bytes(std::string& bytes, size_t room) {
  const size_t size = bytes.size();
  bytes.resize(std::max<size_t>(size + room, 1));
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
}

extern "C" int LLVMFuzzerInitialize(int* count, char*** values) {
  chosen = &find_target(*count > 1 ? (*values)[1] : "");
  static std::vector<std::string> arguments = arguments_for_libfuzzer({*values, *values + *count});
  static std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(), [](std::string& s) { return s.data(); });
  *count = static_cast<int>(arguments.size());
  *values = pointers.data();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    chosen->run({reinterpret_cast<const char*>(data), size});
  } catch (const std::exception& error) {
    std::puts(error.what());  // Standard error is closed, for the warnings that inputs cause.
    std::fflush(stdout);
    std::abort();
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max, unsigned seed) {
  Random random(seed);
  if (chosen->mutate == nullptr || below(4, random) == 0) return LLVMFuzzerMutate(data, size, max);
  std::string input(reinterpret_cast<char*>(data), size);
  chosen->mutate(input, random);
  return input.empty() ? size : input.copy(reinterpret_cast<char*>(data), max);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace shears::fuzz
