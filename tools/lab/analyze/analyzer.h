// A probe that takes all of the paper's measurements in one reading of a text, and what it finds.
// Every share is from 0 to 1.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "runtime/decode/options.h"
#include "runtime/decode/self_attention.h"

namespace shears {

// A token is pivotal for a query that gives it more than this: 1/t, for a query that sees t tokens.
inline float even_attention(size_t position) { return 1 / static_cast<float>(position + 1); }

inline double fraction(size_t part, size_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

// The attention of one query.
struct AttentionMap {
  size_t layer;
  size_t head;  // A query head.
  size_t position;
  std::vector<float> attention{};  // [position + 1]

  std::vector<size_t> pivotal() const {
    std::vector<size_t> tokens;
    for (size_t token = 0; token < attention.size(); ++token) {
      if (attention[token] > even_attention(position)) tokens.push_back(token);
    }
    return tokens;
  }
};

// Of one query head, or the mean over a layer's.
struct Persistence {
  // Of the first half's tokens that are pivotal in the second half, those that were in the first
  // too. NaN if there are none.
  double ratio;
  double pivotal_share;  // Of the first half's tokens, those that are pivotal in it.
  double query_share;    // Of the tokens that a query of the second half sees, the pivotal.

  // A layer without a cache of its own is not.
  bool is_measured() const { return !std::isnan(query_share); }
};

// The error of a layer's attention output, relative to its norm, averaged over layers and
// positions.
struct OutputError {
  size_t budget;  // The mean slots of a head.
  double policy;
  double oracle;
};

struct Findings {
  // B/T
  double kept_share(size_t slots) const { return fraction(std::min(slots, tokens), tokens); }

  size_t tokens;
  std::string_view policy;
  size_t budget;    // The one that the user chose.
  size_t kv_heads;  // In all layers.
  std::vector<AttentionMap> maps;
  std::vector<Persistence> layers;
  std::vector<OutputError> errors;  // By rising budget.
  std::vector<size_t> holders;      // [token]: the KV heads that hold it at the end.
};

struct AnalysisOptions {
  size_t tokens;  // From 2 to the model's reach.
  size_t pinned = 0;
  std::vector<AttentionMap> maps{};  // Those wanted, with no attention yet.
};

class Analyzer final : public Probe {
 public:
  // `options` are the engine's with its `weights`, but for the cache, which is the one to study and
  // must evict.
  Analyzer(const Shape& shape, const EngineOptions& options, AnalysisOptions study);
  ~Analyzer();

  // The memory that grows with the text.
  static uint64_t bytes(const Shape& shape, const CacheOptions& cache, size_t tokens);

  void look(Worker& worker, const LayerInput& input) override;
  // Call it before each pass. It gives the most tokens that the pass may have.
  size_t prepare();
  // Call it after each pass, which is one run.
  void advance(size_t tokens);

  // Once the whole text is read.
  Findings findings() const;

 private:
  struct Meters;

  std::vector<size_t> count_holders() const;

  Shape shape_;
  const Policy& policy_;
  AnalysisOptions study_;
  size_t position_ = 0;
  std::unique_ptr<Meters> meters_;
};

}  // namespace shears
