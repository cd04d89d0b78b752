#include "tools/support/engine/loaded_engine.h"

#include "tools/support/program/failure.h"

namespace shears {
namespace {

Footprint footprint_with_room(const Model& model, const EngineOptions& options,
                              uint64_t buffer_bytes) {
  require_room(model, options, buffer_bytes);
  return footprint_of(model, options, buffer_bytes);
}

}  // namespace

LoadedEngine::LoadedEngine(const Model& model, const EngineOptions& options, uint64_t buffer_bytes)
    : footprint_(footprint_with_room(model, options, buffer_bytes)),
      engine_(unwrap(create_with_handles(model, options, std::nullopt)), shears_engine_destroy) {}

}  // namespace shears
