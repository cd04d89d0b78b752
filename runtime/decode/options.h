// What a caller chooses when making an engine. With the model, it decides the plan.
#pragma once

#include <algorithm>
#include <cstddef>

#include "kernels/dispatch.h"
#include "runtime/cache/budget.h"
#include "runtime/text/chat_format.h"

namespace shears {

class Weights;

inline constexpr size_t kDefaultChunk = 128;

struct EngineOptions {
  CacheOptions cache{};
  size_t conversations = 1;
  size_t threads = 1;
  size_t chunk = kDefaultChunk;  // The most tokens in one forward pass.
  bool all_logits = false;       // Whether to make room for the logits of a whole chunk.
  size_t question_tokens = 0;    // Room for the questions of a conversation, all together.
  ChatChoice chat{};
  size_t history_tokens = 0;
  bool recalls = true;  // These two need a history.
  bool checkpoints = false;
  bool drafts = false;

  const Kernels* kernels = find_kernels();
  bool repack = true;        // If not, weights stay in the file and are interleaved at each use.
  bool onednn = false;       // For prompts with float weights. It allocates, and its bits may vary.
  bool lock = false;         // Whether to lock the block, and weights in the file, in memory.
  bool check_memory = true;  // Whether the resolver refuses what this machine has no room for.
  bool pins_what_fits = false;  // Whether a long system turn is pinned in part.
  bool wants_profile = false;   // Whether it was left to the model to bring one.
  // Those of an engine with the same model and `repack`, to use in place of a copy.
  const Weights* weights = nullptr;

  bool has_recall() const { return recalls && history_tokens > 0; }
  bool has_checkpoints() const { return checkpoints && history_tokens > 0; }
  // The most tokens that go through the layers at once.
  size_t rows() const { return std::max(chunk, question_tokens); }
  size_t logit_rows(const Shape& shape) const {
    return all_logits ? chunk : std::max(conversations, 1 + draft_tokens(shape));
  }
  // The most that a draft can have. Recurrent state and the counts of the rival policies cannot be
  // taken back, and a hit count has four bits. Each token needs a row of logits.
  size_t draft_tokens(const Shape& shape) const {
    constexpr size_t kLogitBytes = 2 << 20;
    const bool can = shape.taps == 0 && shape.group() <= 0xf &&
                     (cache.policy->counts_hits || cache.policy->observe == nullptr);
    const size_t rows = std::max<size_t>(3, kLogitBytes / sizeof(float) / shape.vocabulary);
    return drafts && can ? std::min({limits::kDraftTokens, chunk - 1, rows}) : 0;
  }
};

}  // namespace shears
