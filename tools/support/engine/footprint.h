// The memory of the whole process: an engine's plan, and the program around it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "runtime/decode/options.h"
#include "runtime/decode/plan.h"
#include "runtime/model/model.h"

namespace shears {

struct Footprint {
  Plan plan;
  uint64_t program_bytes;  // An allowance for code, libraries, stacks and buffers.

  // A bound on peak resident memory.
  uint64_t total_bytes() const { return plan.block_bytes + plan.mapped_bytes + program_bytes; }
};

// `buffer_bytes` are what the command itself may hold, beyond the usual few.
Footprint footprint_of(const Model& model, const EngineOptions& options, uint64_t buffer_bytes = 0);

// For messages: "1048576 bytes (1.0 MiB)".
std::string exact_size(uint64_t bytes);

// The largest number from `min` to `max` that `fits`, if `min` does.
std::optional<uint64_t> largest_that_fits(uint64_t min, uint64_t max,
                                          const std::function<bool(uint64_t)>& fits);

// Throws, naming the bytes needed and a budget that would fit, unless this machine has the room.
void require_room(const Model& model, const EngineOptions& options, uint64_t buffer_bytes = 0);
// The same for what a measurement takes beside an engine that exists, by its --tokens.
void require_further_room(uint64_t bytes, const std::string& measurement);

}  // namespace shears
