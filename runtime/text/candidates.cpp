#include "runtime/text/candidates.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/text/token_filter.h"

namespace shears {
namespace {

constexpr auto kLikelier = [](const Candidate& a, const Candidate& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
};

// Nearly every block of logits has none that matters, and this test of one compiles to vector code.
constexpr size_t kBlock = 32;
bool any_above(const float* block, float threshold) {
  int above = 0;
#pragma GCC unroll 8
  for (size_t i = 0; i < kBlock; ++i) above += block[i] > threshold ? 1 : 0;
  return above > 0;
}

// Moves the `k` likeliest to the front, the least likely of them last.
Candidates select(Candidates candidates, size_t k) {
  if (candidates.size() < k) return candidates;
  std::ranges::nth_element(candidates, candidates.begin() + static_cast<ptrdiff_t>(k - 1),
                           kLikelier);
  return candidates.first(k);
}

// Probabilities before they are normalised: the likeliest candidate weighs 1.
class Weigher {
 public:
  Weigher(Candidates candidates, float temperature)
      : top_(likeliest(candidates).logit), temperature_(temperature) {}

  double of(const Candidate& candidate) const {
    return std::exp((candidate.logit - top_) / temperature_);
  }
  double of(Candidates candidates) const {
    double total = 0;
    for (const Candidate& candidate : candidates) total += of(candidate);
    return total;
  }

 private:
  float top_;
  float temperature_;
};

// The fewest of the likeliest that weigh `wanted`. It sorts only as far as it gets, in batches.
Candidates keep_weight(Candidates candidates, const Weigher& weights, double wanted) {
  constexpr size_t kFirstBatch = 64;
  double weight = 0;
  size_t sorted = 0;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (i == sorted) {
      const Candidates batch = select(candidates.subspan(i), kFirstBatch + 3 * i);
      std::ranges::sort(batch, kLikelier);
      sorted += batch.size();
    }
    weight += weights.of(candidates[i]);
    if (weight >= wanted) return candidates.first(i + 1);
  }
  return candidates;
}

}  // namespace

Candidates keep_top_k(std::span<const float> logits, size_t k, Candidates room,
                      const TokenFilter* filter) {
  float threshold = -std::numeric_limits<float>::infinity();
  size_t count = 0;
  for (size_t start = 0; start < logits.size(); start += kBlock) {
    const size_t end = std::min(start + kBlock, logits.size());
    if (end - start == kBlock && !any_above(&logits[start], threshold)) continue;
    for (size_t i = start; i < end; ++i) {
      const auto token = static_cast<Token>(i);
      if (logits[i] > threshold && (filter == nullptr || filter->allows(token))) {
        room[count++] = {logits[i], token};
      }
    }
    if (count >= 2 * k) {
      threshold = select(room.first(count), k).back().logit;
      count = k;
    }
  }
  // If all are kept, they are still in the order of their tokens.
  if (k >= logits.size()) return room.first(count);
  const Candidates kept = select(room.first(count), k);
  std::ranges::sort(kept, kLikelier);
  return kept;
}

Candidate likeliest(Candidates candidates) { return std::ranges::min(candidates, kLikelier); }

// Top-p comes first in meaning, so it counts the weight of all. Min-p runs first, since it is cheap
// and leaves little to sort.
Candidates keep_likely(Candidates candidates, float top_p, float min_p) {
  const Weigher weights(candidates, 1);
  const double wanted = top_p < 1 ? top_p * weights.of(candidates) : 0;

  const float min = likeliest(candidates).logit + std::log(min_p);
  const auto unlikely = [&](const Candidate& candidate) { return candidate.logit < min; };
  candidates = {candidates.begin(), std::remove_if(candidates.begin(), candidates.end(), unlikely)};

  return top_p < 1 ? keep_weight(candidates, weights, wanted) : candidates;
}

Token draw(Candidates candidates, float temperature, double uniform) {
  const Weigher weights(candidates, temperature);
  double rest = uniform * weights.of(candidates);
  for (const Candidate& candidate : candidates) {
    rest -= weights.of(candidate);
    if (rest < 0) return candidate.token;
  }
  return likeliest(candidates).token;
}

}  // namespace shears
