// A probe that takes all of the paper's measurements in one reading of a text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tools/lab/analyze/error_curve.h"
#include "tools/lab/analyze/exact_attention.h"
#include "tools/lab/analyze/findings.h"
#include "tools/lab/analyze/pivotal_tokens.h"

namespace shears {

struct Study {
  size_t tokens;  // From 2 to the model's reach.
  size_t pinned = 0;
  std::vector<AttentionMap> maps{};  // Those wanted, with no attention yet.
};

class Analyzer final : public Probe {
 public:
  // `options` are the engine's, but for the cache, which is the one to study and must evict.
  Analyzer(const Shape& shape, const EngineOptions& options, Study study);

  // The memory that grows with the text.
  static uint64_t bytes(const Shape& shape, const CacheOptions& cache, size_t tokens);

  void look(Worker& worker, const LayerInput& input) override;
  // Call it after each pass, which is one run.
  void advance(size_t tokens);

  // Once the whole text is read.
  Findings findings() const;

 private:
  void draw(const Query& query);
  std::vector<size_t> count_holders() const;

  Shape shape_;
  const Policy& policy_;
  Study study_;
  size_t position_ = 0;
  ExactAttention exact_;
  PivotalTokens pivotal_;
  ErrorCurve curve_;
};

}  // namespace shears
