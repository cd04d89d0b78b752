#include "tools/lab/analyze/oracle.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace shears {

void Oracle::start(const Query& query) {
  kept_ = query.position + 1;
  size_ = query.attention.size();
  std::ranges::copy(query.attention, weights_.begin());
  std::iota(order_.data(), order_.data() + kept_, 0U);
}

std::span<const float> Oracle::keep(size_t budget) {
  if (budget < kept_) {
    // Weights are not negative, so their bits sort as they do, and NaN has a place too.
    const auto rank = [&](uint32_t token) { return std::bit_cast<uint32_t>(weights_[token]); };
    const auto tokens = std::span(order_).first(kept_);
    std::ranges::nth_element(tokens, tokens.begin() + static_cast<ptrdiff_t>(budget),
                             std::greater(), rank);
    for (const uint32_t token : tokens.subspan(budget)) weights_[token] = 0;
    kept_ = budget;

    float sum = 0;
    for (const uint32_t token : tokens.first(budget)) sum += weights_[token];
    for (const uint32_t token : tokens.first(budget)) weights_[token] /= sum;
  }
  return std::span(weights_).first(size_);
}

}  // namespace shears
