// What the fuzzer needs to know of one parser.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/random.h"
#include "tests/support/trial.h"

namespace shears::fuzz {

struct Target {
  std::string_view name;
  std::vector<std::string> (*seeds)();
  // It throws if a promise is broken.
  void (*run)(std::string_view input);
  // Changes an input in a way that keeps its structure. It gets three turns in four.
  void (*mutate)(std::string& input, Random& random);
  size_t max_bytes;
};

extern const Target kCalls, kConvert, kGguf, kProfile, kSchema, kState, kTemplate, kText;

// One of libFuzzer's own mutations, which may add up to `room` bytes.
void mutate_bytes(std::string& bytes, size_t room);

inline size_t below(size_t bound, Random& random) {
  return static_cast<size_t>(random.next() % bound);
}

template <class List>
auto one_of(const List& list, Random& random) {
  return list[below(std::size(list), random)];
}

inline std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

inline std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Takes the first byte off an input, to choose among a target's cases.
inline size_t pop_choice(std::string_view& input, size_t cases) {
  if (input.empty()) return 0;
  const auto byte = static_cast<uint8_t>(input.front());
  input.remove_prefix(1);
  return byte % cases;
}

// Changes one field of a GGUF file, and leaves the others where a reader will find them.
void mutate_gguf(std::string& file, Random& random);

// Changes one value of a JSON text, so that it mostly stays JSON. It parses nothing, for speed.
// It may add a member that is named by one of `words`, or use one as a value. Spaces part them.
void mutate_json(std::string& text, std::string_view words, Random& random);

}  // namespace shears::fuzz
