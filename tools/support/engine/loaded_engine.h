// An engine in a block of its own.
#pragma once

#include <memory>

#include "runtime/api/handles.h"
#include "tools/support/engine/footprint.h"

namespace shears {

class LoadedEngine {
 public:
  // Refuses options that this machine has no room for. `model` must outlive it.
  LoadedEngine(const Model& model, const EngineOptions& options, uint64_t buffer_bytes = 0);

  // Text is generated through the C API.
  shears_engine* api() const { return engine_.get(); }
  shears_conversation* handle(size_t index = 0) const {
    return shears_engine_conversation(engine_.get(), index);
  }

  // Measurements look behind it.
  Engine& operator*() const { return *engine_->core; }
  Engine* operator->() const { return engine_->core.get(); }
  Sequence& conversation(size_t index = 0) const { return *handle(index)->core; }

  const Footprint& footprint() const { return footprint_; }
  std::span<const std::byte> block() const { return engine_->own_block->bytes(); }

 private:
  Footprint footprint_;
  std::unique_ptr<shears_engine, void (*)(shears_engine*)> engine_;
};

}  // namespace shears
