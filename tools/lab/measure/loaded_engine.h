// Models and engines for the commands that look inside them, made as the product's are.
#pragma once

#include <memory>
#include <string>

#include "runtime/api/boundary.h"
#include "runtime/conversation/resolve.h"
#include "tools/support/engine/engine_flags.h"

namespace shears {

// Finds a model as -m does, by download or conversion if need be, and checks it.
Model open_model(const std::string& name);

// What the resolver makes of the flags. The options are valid while `flags` exists.
EngineOptions resolved_options(const EngineFlags& flags, const Model& model, const Needs& needs,
                               shears_resolution& resolution, bool all_logits = false);
// The same for reading tokens, without turns. Each sequence has all of any --kv-memory.
EngineOptions options_for_tokens(const EngineFlags& flags, const Model& model, size_t sequences,
                                 bool all_logits);

class LoadedEngine {
 public:
  // Refuses options that this machine has no room for. `model` must outlive it.
  LoadedEngine(const Model& model, const EngineOptions& options);

  shears_engine* handle() const { return to_handle(*runtime_); }
  Engine& operator*() const { return runtime_->engine(); }
  Engine* operator->() const { return &runtime_->engine(); }
  Sequence& sequence(size_t index = 0) const { return runtime_->engine().sequences()[index]; }

  const Footprint& footprint() const { return footprint_; }
  std::span<const std::byte> block() const { return runtime_->own_block(); }

 private:
  Footprint footprint_;
  std::unique_ptr<Runtime, void (*)(Runtime*)> runtime_{nullptr, Runtime::destroy};
};

// Throws unless there is room for what a measurement takes beside an engine with those options.
void require_further_room(const EngineOptions& options, uint64_t bytes,
                          const std::string& measurement);

}  // namespace shears
