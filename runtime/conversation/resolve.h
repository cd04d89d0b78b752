// The resolver: from a model and a user's wishes to the options of an engine. Every default that
// depends on the model, the workload or a limit on memory is decided here, for every front end.
#pragma once

#include <cstdint>

#include "runtime/decode/engine.h"
#include "runtime/include/shears.h"

namespace shears {

// Completes options as shears_engine_plan and shears_engine_create do, which know of no wishes. In
// the options that both of these take, a chunk or a room for pins that was not chosen is zero.
Status apply_defaults(const Model& model, EngineOptions& options);

// Completes them as shears_engine_resolve does, but refuses nothing for this machine. `resolution`
// starts zeroed, and after a failure has what was known by then.
Status resolve(const Model& model, const shears_wishes& wishes, EngineOptions& options,
               shears_resolution& resolution);

// The memory of the whole process.
struct Footprint {
  // `buffer_bytes` are what the program itself holds, beyond a few small buffers.
  static Result<Footprint> of(const Model& model, const EngineOptions& options,
                              uint64_t buffer_bytes = 0);

  // A bound on peak resident memory.
  uint64_t total_bytes() const { return plan.block_bytes + plan.mapped_bytes + program_bytes; }

  Plan plan;
  uint64_t program_bytes;  // An allowance for code, libraries, stacks and buffers.
};

// Fails with Code::out_of_memory unless this machine has the room, or the options say not to look.
// It then sets `resolution.fitting_budget`, and the note SHEARS_NOTE_NO_ROOM.
Status check_machine(const Model& model, const EngineOptions& options, uint64_t buffer_bytes,
                     shears_resolution& resolution);

}  // namespace shears
