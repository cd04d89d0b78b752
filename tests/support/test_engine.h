// An engine on a tiny model, with all that it must not outlive.
#pragma once

#include <vector>

#include "runtime/base/system/pages.h"
#include "runtime/decode/engine.h"
#include "tests/support/tiny_model.h"

namespace shears {

inline constexpr size_t kVocabulary = kTinyShape.vocabulary;

// Its block starts out filled with NaN, as a caller's may. It throws if set-up fails.
class TestEngine {
 public:
  // It runs on tested_kernels().
  TestEngine(const TinyModel& tiny, const EngineOptions& options)
      : TestEngine(tiny.bytes(), options) {}
  TestEngine(std::vector<std::byte> file, EngineOptions options);

  const Model& model() const { return model_; }
  Engine& operator*() const { return *engine_; }
  Engine* operator->() const { return engine_.get(); }
  Sequence& conversation(size_t index = 0) const { return engine_->sequences()[index]; }

  // Reads `tokens` in passes of `chunk`, and gives the logits of each: [token][vocabulary].
  std::vector<float> logits_of(std::span<const Token> tokens, size_t chunk = 16,
                               size_t index = 0) const;

 private:
  std::vector<std::byte> file_;
  Model model_;
  Block block_;
  Engine::Handle engine_;
};

}  // namespace shears
