#include "tools/lab/measure/prediction.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace shears {

Prediction::Prediction(std::span<const float> logits)
    : logits_(logits), argmax_(std::ranges::max_element(logits) - logits.begin()) {
  const float peak = logits[argmax_];
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - peak);
  log_sum_ = peak + std::log(sum);
}

Reference::Reference(const Prediction& prediction) : probabilities_(prediction.logits_.size()) {
  for (size_t token = 0; token < probabilities_.size(); ++token) {
    probabilities_[token] = std::exp(static_cast<float>(prediction.log_probability(token)));
  }
  own_mean_ = mean_log_probability(prediction);
}

double Reference::divergence_to(const Prediction& other) const {
  return own_mean_ - mean_log_probability(other);
}

double Reference::mean_log_probability(const Prediction& prediction) const {
  return std::transform_reduce(
      probabilities_.begin(), probabilities_.end(), prediction.logits_.begin(), 0.0, std::plus(),
      [&](float probability, float logit) { return probability * (logit - prediction.log_sum_); });
}

}  // namespace shears
