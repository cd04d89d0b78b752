// The stretch of a text that a measuring command reads, and the caches that it is read with.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/cache/budget.h"
#include "runtime/decode/engine.h"
#include "tools/support/files/text_input.h"
#include "tools/support/program/flags.h"

namespace shears {

// The first `max` tokens, or all if there are fewer, after BOS if the model has one.
std::vector<Token> read_tokens(TextInput& input, Engine& engine, size_t max,
                               Controls controls = Controls::as_text);

// Throws Failure unless the text of that name, which has `tokens`, has `needed`.
void require_tokens(const std::string& name, size_t tokens, size_t needed);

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

// A budget as a share of a text. Each bound is unset at 0, and holds beside those of the options.
struct Share {
  float slots = 0;     // Of the text's tokens.
  float kv_bytes = 0;  // Of its keys and values as f16.
};

struct SharedCache {
  CacheOptions options;
  bool raised = false;  // The share was below the least cache, which it has in its place.
};

SharedCache share_of(const Shape& shape, const CacheOptions& options, Share share, size_t tokens);

struct CacheSize {
  double slots;       // The mean over the heads.
  uint64_t kv_bytes;  // All that one conversation's arenas hold.
};

CacheSize size_of(const Shape& shape, const CacheOptions& options);

}  // namespace shears
