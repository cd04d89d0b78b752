// The tokens that are still in the running, and the steps that narrow them down to one.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/text/token.h"

namespace shears {

class TokenFilter;

struct Candidate {
  float logit;
  Token token;
};

// No step's result depends on how the standard library sorts, so a seed means the same everywhere.
using Candidates = std::span<Candidate>;

// The `k` highest logits, ties going to the lower token, in `room`, which has one element a logit.
// NaN and minus infinity are left out, so there may be fewer, or none.
// So are the tokens that a `filter` forbids. It is asked only about those that could be kept.
Candidates keep_top_k(std::span<const float> logits, size_t k, Candidates room,
                      const TokenFilter* filter = nullptr);

// The rest need at least one candidate, and leave at least one.

Candidate likeliest(Candidates candidates);

// These need finite logits.

// Keeps those among the likeliest that make up `top_p` of the probability, and that are at least
// `min_p` times as likely as the best.
Candidates keep_likely(Candidates candidates, float top_p, float min_p);

// The token on which `uniform`, in [0, 1), falls.
Token draw(Candidates candidates, float temperature, double uniform);

}  // namespace shears
