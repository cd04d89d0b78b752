#include "tools/lab/analyze/pivotal_tokens.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace shears {
namespace {

// Over the heads for which the field is a number.
double mean_of(const std::vector<Persistence>& heads, double Persistence::*field) {
  double sum = 0;
  double count = 0;
  for (const Persistence& head : heads) {
    if (std::isnan(head.*field)) continue;
    sum += head.*field;
    ++count;
  }
  return count == 0 ? NAN : sum / count;
}

}  // namespace

PivotalTokens::PivotalTokens(const Shape& shape, const Kernels& kernels, size_t tokens)
    : kernels_(kernels), tokens_(tokens), half_(tokens / 2) {
  const std::vector<float> zeros(tokens + kTileSlots);  // The kernel covers whole tiles.
  tallies_.assign(shape.layers, std::vector<Tallies>(shape.heads, {zeros, zeros}));
}

void PivotalTokens::add(const Query& query) {
  constexpr float kWhole = 1;
  Tallies& tallies = tallies_[query.layer][query.head];
  std::vector<float>& tally = query.position < half_ ? tallies.early : tallies.late;
  const float even = even_attention(query.position);
  for_each_block(query.attention.size(), [&](SlotBlock block) {
    kernels_.count_hits({&query.attention[block.first], &kWhole, 1, block.tiles}, even, even,
                        &tally[block.first]);
  });
}

Persistence PivotalTokens::persistence_of(const Tallies& head) const {
  size_t early = 0;
  size_t late = 0;
  size_t both = 0;
  for (size_t token = 0; token < half_; ++token) {
    early += head.early[token] > 0 ? 1 : 0;
    late += head.late[token] > 0 ? 1 : 0;
    both += head.early[token] > 0 && head.late[token] > 0 ? 1 : 0;
  }
  return {.ratio = late == 0 ? NAN : fraction(both, late),
          .pivotal_share = fraction(early, half_),
          .query_share = std::accumulate(head.late.begin(), head.late.end(), 0.0) /
                         static_cast<double>(tokens_ - half_)};
}

std::vector<Persistence> PivotalTokens::persistence() const {
  std::vector<Persistence> layers;
  for (const std::vector<Tallies>& layer : tallies_) {
    std::vector<Persistence> heads(layer.size());
    std::ranges::transform(layer, heads.begin(),
                           [&](const Tallies& head) { return persistence_of(head); });
    layers.push_back({mean_of(heads, &Persistence::ratio),
                      mean_of(heads, &Persistence::pivotal_share),
                      mean_of(heads, &Persistence::query_share)});
  }
  return layers;
}

}  // namespace shears
