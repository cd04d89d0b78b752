// How much the server takes on at once, and the memory that this needs beside the engine's block.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/base/limits.h"
#include "tools/support/engine/engine_flags.h"

namespace shears {

struct Capacity {
  // Replies wait while a chunk of another's prompt is read.
  static constexpr size_t kChunk = 64;

  size_t requests() const { return parallel + queue; }
  // The spare ones are for /health, /metrics and refusals, while all others hold requests.
  size_t connections() const { return requests() + limits::kSpareConnections; }

  // A connection has a stack, a reply and its JSON, and a request has its turns and a schema. One
  // at a time is parsed, and JSON such as [[],[],...] grows about 30 times.
  uint64_t buffer_bytes() const {
    constexpr uint64_t kLibraries = 6 << 20;
    constexpr uint64_t kConnection = 512 << 10;
    const uint64_t request = 2 * body_bytes + limits::kAutomatonBytes + limits::kSchemaBytes;
    const uint64_t parser = 32 * body_bytes + limits::kSchemaEffort;
    return kLibraries + connections() * kConnection + requests() * request + parser;
  }

  // Half of the budget is room for the system prompts of requests.
  EngineFlags::Needs needs(const EngineFlags& flags, const Model& model) const {
    return {.spare_pins = flags.share_of_budget(model, 2, limits::kBudget),
            .question_tokens = limits::kQuestionTokens,
            .copies = parallel - 1,
            .buffer_bytes = buffer_bytes()};
  }

  size_t parallel = 4;
  size_t queue = 16;
  uint64_t body_bytes = 1 << 20;
};

}  // namespace shears
