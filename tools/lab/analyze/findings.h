// What `shears analyze` finds, as plain data. Every share is from 0 to 1.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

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

}  // namespace shears
