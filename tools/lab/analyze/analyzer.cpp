#include "tools/lab/analyze/analyzer.h"

#include <bit>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "tools/lab/measure/exact_attention.h"
#include "tools/lab/measure/shadow.h"
#include "tools/support/program/failure.h"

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

// Which tokens each head finds pivotal in each half of a text, and how far the halves agree.
class PivotalTokens {
 public:
  PivotalTokens(const Shape& shape, const Kernels& kernels, size_t tokens)
      : kernels_(kernels), tokens_(tokens), half_(tokens / 2) {
    const std::vector<float> zeros(tokens + kTileSlots);  // The kernel covers whole tiles.
    for (size_t layer = 0; layer < shape.layers; ++layer) {
      tallies_.emplace_back(shape.layer(layer).has_cache ? shape.heads : 0, Tallies{zeros, zeros});
    }
  }

  // Threads may add the queries of different heads at once.
  void add(const Query& query) {
    constexpr float kWhole = 1;
    Tallies& tallies = tallies_[query.layer][query.head];
    std::vector<float>& tally = query.position < half_ ? tallies.early : tallies.late;
    const float even = even_attention(query.position);
    for_each_block(query.attention.size(), [&](SlotBlock block) {
      kernels_.count_hits({&query.attention[block.first], &kWhole, 1, block.tiles}, even, even,
                          &tally[block.first]);
    });
  }

  // One for each layer, once every query is added. That of a layer without a cache is all NaN.
  std::vector<Persistence> persistence() const {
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

 private:
  // [token]: the sum of 1/t over the queries of one half for which it is pivotal.
  struct Tallies {
    std::vector<float> early;
    std::vector<float> late;
  };

  Persistence persistence_of(const Tallies& head) const {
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

  const Kernels& kernels_;
  size_t tokens_;
  size_t half_;
  std::vector<std::vector<Tallies>> tallies_;  // [layer][query head]
};

// The cache that Theorem 4.1 of the paper assumes: each query keeps the tokens it scores highest.
// No policy can be this, since the next query may want back what this one let go.
// It holds one thread's scratch.
class Oracle {
 public:
  explicit Oracle(size_t tokens) : order_(tokens), weights_(tokens + kTileSlots) {}

  // Starts on a query, with all of its tokens kept.
  void start(const Query& query) {
    kept_ = query.position + 1;
    size_ = query.attention.size();
    std::ranges::copy(query.attention, weights_.begin());
    std::iota(order_.data(), order_.data() + kept_, 0U);
  }

  // Drops all but the best `budget` of the tokens that are still kept, and gives the weights of the
  // softmax over those, shaped like the query's attention.
  std::span<const float> keep(size_t budget) {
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

 private:
  std::vector<uint32_t> order_;  // Tokens, of which the first `kept_` are kept.
  std::vector<float> weights_;   // [token]
  size_t kept_ = 0;
  size_t size_ = 0;
};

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

// The caches to measure: `chosen` first, and then the same at several shares of the text, as far
// as its pins leave room.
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

// The error of attention outputs at several budgets, under a policy and under the oracle.
class ErrorCurve {
 public:
  // Every cache pins the first `pinned` tokens.
  ErrorCurve(const Shape& shape, const EngineOptions& options, size_t tokens, size_t pinned)
      : shape_(shape),
        tokens_(tokens),
        exact_outputs_(options.chunk * shape.heads * shape.head_size),
        oracles_(options.threads, Oracle(tokens)) {
    for (const CacheOptions& cache : caches_to_compare(shape, options.cache, tokens)) {
      points_.push_back({.budget = mean_slots(shape, cache),
                         .shadow = std::make_unique<Shadow>(shape, options, cache),
                         .oracle_outputs = exact_outputs_,
                         .policy_sums = std::vector<double>(shape.layers),
                         .oracle_sums = std::vector<double>(shape.layers)});
      check(points_.back().shadow->cache().pin(pinned), "--keep");
    }
    chosen_ = points_.front().shadow.get();
    chosen_budget_ = points_.front().budget;
    std::ranges::sort(points_, std::greater(), &Point::budget);
  }

  // For each layer of a pass: every query is shown to see(), on the thread of that index, and then
  // the whole team calls compare().
  void see(size_t thread, ExactAttention& exact, const Query& query) {
    if (!is_sampled(query.position)) return;
    const size_t size = shape_.layer(query.layer).head_size;
    const size_t place = (query.row * shape_.heads + query.head) * size;
    exact.weighted_sum(query, query.attention, &exact_outputs_[place]);
    Oracle& oracle = oracles_[thread];
    oracle.start(query);
    for (Point& point : points_) {
      exact.weighted_sum(query, oracle.keep(point.budget), &point.oracle_outputs[place]);
    }
  }

  void compare(Worker& worker, const LayerInput& input, size_t position) {
    const size_t width = shape_.heads * shape_.layer(input.layer).head_size;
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

  size_t prepare() {
    size_t max = SIZE_MAX;
    for (Point& point : points_) max = std::min(max, point.shadow->prepare());
    return max;
  }

  // Ends a pass.
  void advance(size_t tokens) {
    for (Point& point : points_) point.shadow->cache().advance(tokens);
  }

  std::vector<OutputError> errors() const {
    double samples = 0;
    for (size_t position = 0; position < tokens_; ++position) {
      if (is_sampled(position)) samples += static_cast<double>(shape_.cached_layers());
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

  // Evenly through the second half. An odd stride falls on every position of a step in turn.
  bool is_sampled(size_t position) const {
    const size_t half = tokens_ / 2;
    const size_t stride = (half / kSampledPositions) | 1;
    return position >= half && (position - half) % stride == 0;
  }

  Shape shape_;
  size_t tokens_;
  std::vector<Point> points_;  // By falling budget, as the oracle needs.
  Shadow* chosen_ = nullptr;
  size_t chosen_budget_ = 0;
  std::vector<float> exact_outputs_;  // [row][query head][head_size]
  std::vector<Oracle> oracles_;       // One for each thread.
};

void copy_to_maps(const Query& query, std::span<AttentionMap> maps) {
  for (AttentionMap& map : maps) {
    if (map.position == query.position && map.layer == query.layer && map.head == query.head) {
      std::ranges::copy(query.attention.first(map.attention.size()), map.attention.begin());
    }
  }
}

}  // namespace

struct Analyzer::Meters {
  Meters(const Shape& shape, const EngineOptions& options, const AnalysisOptions& study)
      : exact(shape, options, study.tokens),
        pivotal(shape, *options.kernels, study.tokens),
        curve(shape, options, study.tokens, study.pinned) {}

  ExactAttention exact;
  PivotalTokens pivotal;
  ErrorCurve curve;
};

Analyzer::Analyzer(const Shape& shape, const EngineOptions& options, AnalysisOptions study)
    : shape_(shape),
      policy_(*options.cache.policy),
      study_(std::move(study)),
      meters_(std::make_unique<Meters>(shape, options, study_)) {
  for (AttentionMap& map : study_.maps) map.attention.resize(map.position + 1);
}

Analyzer::~Analyzer() = default;

uint64_t Analyzer::bytes(const Shape& shape, const CacheOptions& cache, size_t tokens) {
  uint64_t bytes = ExactAttention::bytes(shape, tokens);
  for (const CacheOptions& each : caches_to_compare(shape, cache, tokens)) {
    bytes += unwrap(Budget::split(shape, each)).bytes();
  }
  return bytes;
}

void Analyzer::look(Worker& worker, const LayerInput& input) {
  meters_->exact.attend(worker, input, position_, [&](const Query& query) {
    copy_to_maps(query, study_.maps);
    meters_->pivotal.add(query);
    meters_->curve.see(worker.index(), meters_->exact, query);
  });
  meters_->curve.compare(worker, input, position_);
}

size_t Analyzer::prepare() { return meters_->curve.prepare(); }

void Analyzer::advance(size_t tokens) {
  position_ += tokens;
  meters_->curve.advance(tokens);
}

std::vector<size_t> Analyzer::count_holders() const {
  const Cache& cache = meters_->curve.chosen_cache();
  std::vector<size_t> holders(position_);
  for (const Head& head : cache.heads()) {
    Head::for_each_bank(head, [&](const Bank& bank, size_t first) {
      bank.live().for_each(bank.slots(), [&](size_t slot) {
        // Pinned tokens lie in order in the first slots, and have no reliable age.
        const bool pinned = first + slot < cache.pinned_in(head);
        ++holders.at(pinned ? slot : position_ - bank.age(slot, position_));
      });
    });
  }
  return holders;
}

Findings Analyzer::findings() const {
  return {.tokens = study_.tokens,
          .policy = policy_.name,
          .budget = meters_->curve.chosen_budget(),
          .kv_heads = shape_.all_kv_heads(),
          .maps = study_.maps,
          .layers = meters_->pivotal.persistence(),
          .errors = meters_->curve.errors(),
          .holders = count_holders()};
}

}  // namespace shears
