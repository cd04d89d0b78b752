#include "tools/lab/analyze/error_curve.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tools/support/program/failure.h"

namespace shears {
namespace {

constexpr double kKeptShares[] = {0.05, 0.1, 0.2, 0.35, 0.5, 0.75};
constexpr size_t kSampledPositions = 128;

size_t mean_slots(const Shape& shape, const CacheOptions& options) {
  return unwrap(Budget::split(shape, options)).mean_slots();
}

double relative_distance(const float* output, std::span<const float> exact) {
  double distance = 0;
  double norm = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    distance += std::pow(double{output[i]} - exact[i], 2);
    norm += std::pow(double{exact[i]}, 2);
  }
  return norm == 0 ? 0 : std::sqrt(distance / norm);
}

}  // namespace

std::vector<CacheOptions> caches_to_compare(const Shape& shape, const CacheOptions& chosen,
                                            size_t tokens) {
  std::vector<CacheOptions> caches{chosen};
  std::vector<size_t> budgets{mean_slots(shape, chosen)};
  for (const double share : kKeptShares) {
    CacheOptions other = chosen;
    other.kv_bytes.reset();
    other.budget = std::lround(share * fraction(tokens, kTileSlots)) * kTileSlots;
    const Result<Budget> split = Budget::split(shape, other);
    if (!split.ok() || std::ranges::count(budgets, split->mean_slots()) > 0) continue;
    caches.push_back(other);
    budgets.push_back(split->mean_slots());
  }
  return caches;
}

ErrorCurve::ErrorCurve(const Shape& shape, const EngineOptions& options, size_t tokens,
                       size_t pinned)
    : shape_(shape),
      tokens_(tokens),
      exact_outputs_(options.chunk * shape.heads * shape.head_size),
      oracles_(options.threads, Oracle(tokens)) {
  for (const CacheOptions& cache : caches_to_compare(shape, options.cache, tokens)) {
    EngineOptions own = options;
    own.cache = cache;
    points_.push_back({.budget = mean_slots(shape, cache),
                       .shadow = std::make_unique<Shadow>(shape, own),
                       .oracle_outputs = exact_outputs_,
                       .policy_sums = std::vector<double>(shape.layers),
                       .oracle_sums = std::vector<double>(shape.layers)});
    check(points_.back().shadow->cache().pin(pinned), "--keep");
  }
  chosen_ = points_.front().shadow.get();
  chosen_budget_ = points_.front().budget;
  std::ranges::sort(points_, std::greater(), &Point::budget);
}

// Evenly through the second half. An odd stride falls on every position of a step in turn.
bool ErrorCurve::is_sampled(size_t position) const {
  const size_t half = tokens_ / 2;
  const size_t stride = (half / kSampledPositions) | 1;
  return position >= half && (position - half) % stride == 0;
}

void ErrorCurve::see(size_t thread, ExactAttention& exact, const Query& query) {
  if (!is_sampled(query.position)) return;
  const size_t place = (query.row * shape_.heads + query.head) * shape_.head_size;
  exact.weighted_sum(query, query.attention, &exact_outputs_[place]);
  Oracle& oracle = oracles_[thread];
  oracle.start(query);
  for (Point& point : points_) {
    exact.weighted_sum(query, oracle.keep(point.budget), &point.oracle_outputs[place]);
  }
}

void ErrorCurve::compare(Worker& worker, const LayerInput& input, size_t position) {
  const size_t width = shape_.heads * shape_.head_size;
  for (Point& point : points_) {
    const Rows& outputs = point.shadow->attend(worker, input);
    // It is too little work to divide.
    worker.share(1, [&](size_t) {
      for (size_t row = 0; row < input.rows; ++row) {
        if (!is_sampled(position + row)) continue;
        const auto exact = std::span(exact_outputs_).subspan(row * width, width);
        point.policy_sums[input.layer] += relative_distance(outputs[row], exact);
        point.oracle_sums[input.layer] +=
            relative_distance(&point.oracle_outputs[row * width], exact);
      }
    });
  }
}

void ErrorCurve::advance(size_t tokens) {
  for (Point& point : points_) point.shadow->cache().advance(tokens);
}

std::vector<OutputError> ErrorCurve::errors() const {
  double samples = 0;
  for (size_t position = 0; position < tokens_; ++position) {
    if (is_sampled(position)) samples += static_cast<double>(shape_.layers);
  }
  const auto mean = [&](const std::vector<double>& sums) {
    return std::accumulate(sums.begin(), sums.end(), 0.0) / samples;
  };
  std::vector<OutputError> errors(points_.size());
  std::ranges::transform(points_, errors.rbegin(), [&](const Point& point) {
    return OutputError{point.budget, mean(point.policy_sums), mean(point.oracle_sums)};
  });
  return errors;
}

}  // namespace shears
