// The distribution that a row of logits stands for.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace shears {

// A view of logits, which must stay as they are while it is used.
class Prediction {
 public:
  explicit Prediction(std::span<const float> logits);

  size_t argmax() const { return argmax_; }
  double log_probability(size_t token) const { return logits_[token] - log_sum_; }

 private:
  friend class Reference;

  std::span<const float> logits_;
  size_t argmax_;
  double log_sum_;
};

// A prediction that others are compared with. It holds its own numbers.
class Reference {
 public:
  explicit Reference(const Prediction& prediction);

  // KL(this || other), in nats.
  double divergence_to(const Prediction& other) const;

 private:
  double mean_log_probability(const Prediction& prediction) const;

  std::vector<float> probabilities_;
  double own_mean_;
};

}  // namespace shears
