// The error of attention outputs at several budgets, under a policy and under the oracle.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "tools/lab/analyze/exact_attention.h"
#include "tools/lab/analyze/findings.h"
#include "tools/lab/analyze/oracle.h"
#include "tools/lab/measure/shadow.h"

namespace shears {

// The caches to measure: `chosen` first, and then the same at several shares of the text, as far
// as its pins leave room.
std::vector<CacheOptions> caches_to_compare(const Shape& shape, const CacheOptions& chosen,
                                            size_t tokens);

class ErrorCurve {
 public:
  // Every cache pins the first `pinned` tokens.
  ErrorCurve(const Shape& shape, const EngineOptions& options, size_t tokens, size_t pinned);

  // For each layer of a pass: every query is shown to see(), on the thread of that index, and then
  // the whole team calls compare().
  void see(size_t thread, ExactAttention& exact, const Query& query);
  void compare(Worker& worker, const LayerInput& input, size_t position);
  // Ends a pass.
  void advance(size_t tokens);

  std::vector<OutputError> errors() const;
  // The cache of the options that it was given, and its mean slots a head.
  const Cache& chosen_cache() const { return chosen_->cache(); }
  size_t chosen_budget() const { return chosen_budget_; }

 private:
  struct Point {
    size_t budget;
    std::unique_ptr<Shadow> shadow;
    std::vector<float> oracle_outputs;  // [row][query head][head_size]
    std::vector<double> policy_sums;    // [layer], so that chunks cannot change the order of sums.
    std::vector<double> oracle_sums;
  };

  bool is_sampled(size_t position) const;

  Shape shape_;
  size_t tokens_;
  std::vector<Point> points_;  // By falling budget, as the oracle needs.
  Shadow* chosen_ = nullptr;
  size_t chosen_budget_ = 0;
  std::vector<float> exact_outputs_;  // [row][query head][head_size]
  std::vector<Oracle> oracles_;       // One for each thread.
};

}  // namespace shears
