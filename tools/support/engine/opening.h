// Reads a script's beginning and a document, or takes as much as it can from --prompt-cache.
#pragma once

#include <cstdint>
#include <optional>

#include "tools/support/engine/saved_state.h"
#include "tools/support/engine/script.h"

namespace shears {

class Opening {
 public:
  // It checks the file, so that a mistake shows before a model is loaded. `keep` is --keep.
  Opening(const PromptCacheFlags& cache, size_t keep)
      : cache_(cache), keep_(keep), saved_(cache.open(StateNote::Kind::run)) {}

  // The reader's conversation is empty. Returns how many tokens came from the saved state.
  uint64_t read(const Script& script, Document& document, PromptReader& reader);
  // A save that fails only warns, so that the reading still gets its reply. Call this after that.
  void throw_if_unsaved() const;

 private:
  bool resume(bool same_script, Document& document, shears_conversation* conversation) const;
  void save(shears_conversation* conversation, const StateNote& note);

  const PromptCacheFlags& cache_;
  size_t keep_;
  std::optional<StateNote> saved_;
  bool unsaved_ = false;
};

}  // namespace shears
