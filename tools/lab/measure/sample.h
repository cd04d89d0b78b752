// The stretch of a text that a measuring command reads.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/decode/engine.h"
#include "tools/support/files/text_input.h"
#include "tools/support/program/flags.h"

namespace shears {

// The first `max` tokens, or all if there are fewer, after BOS if the model has one.
std::vector<Token> read_tokens(TextInput& input, Engine& engine, size_t max);

struct SampleFlags {
  void declare(Flags& flags);
  // Opens the file, so that a mistake shows before a model is loaded.
  void open();
  // Lowers the default to so many positions, and refuses a --tokens beyond them.
  void fit_to(uint64_t positions);
  // Throws unless the text has --tokens or, without that flag, at least `min`.
  std::vector<Token> read(Engine& engine, size_t min);

  size_t max() const { return tokens.value_or(default_tokens); }

  std::string file;
  size_t skip_bytes = 0;
  std::optional<size_t> tokens;
  size_t default_tokens = 2048;
  std::optional<TextInput> input;
};

// A cache that holds `tokens` whole, in f16: what every loss is measured against.
CacheOptions full_cache(size_t tokens);
// Its keys and values alone, within the model's own windows.
uint64_t full_kv_bytes(const Shape& shape, size_t tokens);

}  // namespace shears
