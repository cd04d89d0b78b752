#include "tools/engine/loaded_engine.h"

#include "tools/cli/failure.h"

namespace shears {
namespace {

Footprint footprint_with_room(const Model& model, const EngineOptions& options) {
  require_room(model, options);
  return footprint_of(model, options);
}

}  // namespace

LoadedEngine::LoadedEngine(const Model& model, const EngineOptions& options)
    : footprint_(footprint_with_room(model, options)),
      engine_(unwrap(create_with_handles(model, options, std::nullopt)), shears_engine_destroy) {}

}  // namespace shears
