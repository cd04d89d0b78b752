#include "tools/lab/analyze/analyzer.h"

#include <algorithm>
#include <utility>

#include "tools/support/program/failure.h"

namespace shears {

Analyzer::Analyzer(const Shape& shape, const EngineOptions& options, Study study)
    : shape_(shape),
      policy_(*options.cache.policy),
      study_(std::move(study)),
      exact_(shape, options, study_.tokens),
      pivotal_(shape, *options.kernels, study_.tokens),
      curve_(shape, options, study_.tokens, study_.pinned) {
  for (AttentionMap& map : study_.maps) map.attention.resize(map.position + 1);
}

uint64_t Analyzer::bytes(const Shape& shape, const CacheOptions& cache, size_t tokens) {
  uint64_t bytes = ExactAttention::bytes(shape, tokens);
  for (const CacheOptions& each : caches_to_compare(shape, cache, tokens)) {
    bytes += unwrap(Budget::split(shape, each)).bytes();
  }
  return bytes;
}

void Analyzer::look(Worker& worker, const LayerInput& input) {
  exact_.attend(worker, input, position_, [&](const Query& query) {
    draw(query);
    pivotal_.add(query);
    curve_.see(worker.index(), exact_, query);
  });
  curve_.compare(worker, input, position_);
}

void Analyzer::advance(size_t tokens) {
  position_ += tokens;
  curve_.advance(tokens);
}

void Analyzer::draw(const Query& query) {
  for (AttentionMap& map : study_.maps) {
    if (map.position == query.position && map.layer == query.layer && map.head == query.head) {
      std::ranges::copy(query.attention.first(map.attention.size()), map.attention.begin());
    }
  }
}

std::vector<size_t> Analyzer::count_holders() const {
  const Cache& cache = curve_.chosen_cache();
  std::vector<size_t> holders(position_);
  for (size_t layer = 0; layer < shape_.layers; ++layer) {
    for (const Head& head : cache.layer(layer)) {
      for (size_t slot = 0; slot < head.slots(); ++slot) {
        if (!head.is_live(slot)) continue;
        // Pinned tokens lie in order in the first slots, and have no reliable age.
        ++holders.at(slot < cache.pinned_in(layer) ? slot : position_ - head.age(slot, position_));
      }
    }
  }
  return holders;
}

Findings Analyzer::findings() const {
  return {.tokens = study_.tokens,
          .policy = policy_.name,
          .budget = curve_.chosen_budget(),
          .kv_heads = shape_.layers * shape_.kv_heads,
          .maps = study_.maps,
          .layers = pivotal_.persistence(),
          .errors = curve_.errors(),
          .holders = count_holders()};
}

}  // namespace shears
