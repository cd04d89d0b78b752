#include "tools/lab/measure/sample.h"

#include <algorithm>
#include <cmath>

#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"

namespace shears {

std::vector<Token> read_tokens(TextInput& input, Engine& engine, size_t max, Controls controls) {
  std::vector<Token> tokens;
  if (engine.tokenizer().leading_bos() != kNoToken) {
    tokens.push_back(engine.tokenizer().leading_bos());
  }
  while (tokens.size() < max) {
    std::string_view piece = input.read();
    if (piece.empty()) break;
    while (const auto token = engine.encoder().next(piece, controls)) tokens.push_back(*token);
  }
  while (const auto token = engine.encoder().flush()) tokens.push_back(*token);
  tokens.resize(std::min(tokens.size(), max));
  return tokens;
}

void require_tokens(const std::string& name, size_t tokens, size_t needed) {
  if (tokens >= needed) return;
  throw Failure(name + " gives " + std::to_string(tokens) + " tokens; the measurement needs " +
                std::to_string(needed));
}

void SampleFlags::declare(Flags& flags) {
  flags.text("-f,--file", "FILE", file, "The text file to measure on, or - for standard input");
  flags.count("--skip-bytes", skip_bytes, 0, SIZE_MAX, "Skip the first N bytes of the file");
  flags.count("--tokens", tokens, 2, limits::kSampleTokens,
              "Use N tokens of the text, as one continuous context (default: up to 2048)");
}

void SampleFlags::open() {
  if (file.empty()) throw UsageError("give a text with -f FILE");
  input.emplace(file, TextInputOptions{.skip_bytes = skip_bytes});
}

void SampleFlags::fit_to(uint64_t positions) {
  if (tokens.value_or(0) > positions) {
    throw Failure("--tokens is " + std::to_string(*tokens) + "; this model attends over at most " +
                  std::to_string(positions));
  }
  default_tokens = to_size(std::min<uint64_t>(default_tokens, positions));
}

std::vector<Token> SampleFlags::read(Engine& engine, size_t min) {
  std::vector<Token> sample = read_tokens(*input, engine, max());
  require_tokens(input->name(), sample.size(), tokens.value_or(min));
  return sample;
}

CacheOptions full_cache(size_t tokens) {
  return {.budget = std::max(tokens, kMinBudget),
          .policy = find_policy("none"),
          .key_type = SlotType::f16,
          .value_type = SlotType::f16};
}

uint64_t full_kv_bytes(const Shape& shape, size_t tokens) {
  constexpr uint64_t kKeyAndValueBytes = 2 * sizeof(Half);
  uint64_t channels = 0;
  for (size_t index = 0; index < shape.layers; ++index) {
    const LayerShape layer = shape.layer(index);
    channels += uint64_t{std::min(tokens, layer.window.value_or(tokens))} * layer.own_kv_heads() *
                layer.head_size;
  }
  return kKeyAndValueBytes * channels;
}

SharedCache share_of(const Shape& shape, const CacheOptions& options, Share share, size_t tokens) {
  const auto part_of = [](uint64_t whole, float part) {
    return static_cast<uint64_t>(std::llround(static_cast<double>(whole) * part));
  };
  SharedCache shared{options};
  if (share.slots > 0) {
    const auto slots = static_cast<size_t>(part_of(tokens, share.slots));
    const size_t min = min_slots_for(options);
    shared.raised = slots < min;
    shared.options.budget = std::min(std::max(slots, min), options.budget.value_or(SIZE_MAX));
  }
  if (share.kv_bytes > 0) {
    const uint64_t bytes = part_of(full_kv_bytes(shape, tokens), share.kv_bytes);
    const uint64_t min = Budget::min_bytes(shape, shared.options);
    shared.raised |= bytes < min;
    shared.options.kv_bytes = std::min(std::max(bytes, min), options.kv_bytes.value_or(UINT64_MAX));
  }
  return shared;
}

CacheSize size_of(const Shape& shape, const CacheOptions& options) {
  const Budget budget = unwrap(Budget::split(shape, options));
  const auto heads = static_cast<double>(shape.all_kv_heads());
  return {static_cast<double>(budget.all_slots()) / heads, budget.bytes()};
}

}  // namespace shears
