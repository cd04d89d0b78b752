// How much the server takes on at once, and the memory that this needs beside the engine's block.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/base/limits.h"
#include "tools/engine/engine_flags.h"

namespace shears {

struct Capacity {
  // For /health, /metrics and refusals, while all other connections hold requests.
  static constexpr size_t kSpareConnections = 8;
  static constexpr size_t kMostSystemPins = 512;

  size_t requests() const { return parallel + queue; }
  size_t connections() const { return requests() + kSpareConnections; }

  // A request holds its messages, a reply as long, that reply's JSON, and a schema. One at a time
  // is parsed. docs/server.md has the measurements.
  uint64_t buffer_bytes() const {
    constexpr uint64_t kLibraries = 6 << 20;
    constexpr uint64_t kConnection = 256 << 10;
    constexpr uint64_t kParser = 24 << 20;
    const uint64_t request = 3 * body_bytes + limits::kAutomatonBytes + limits::kSchemaBytes;
    return kLibraries + connections() * kConnection + requests() * request + kParser +
           4 * body_bytes;
  }

  // Half of the budget is room for the system prompts of requests.
  EngineFlags::Needs needs(const EngineFlags& flags, const Model& model) const {
    return {.spare_pins = flags.share_of_budget(model, 2, kMostSystemPins),
            .question_tokens = limits::kQuestionTokens,
            .copies = parallel - 1,
            .buffer_bytes = buffer_bytes()};
  }

  size_t parallel = 4;
  size_t queue = 16;
  uint64_t body_bytes = 1 << 20;
};

}  // namespace shears
