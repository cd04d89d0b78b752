// Chooses the next token from logits, by biases, penalties, top-k, top-p, min-p and temperature.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/status.h"
#include "runtime/include/shears.h"
#include "runtime/text/token.h"

namespace shears {

class TokenFilter;

using LogitBiases = std::span<const shears_logit_bias>;

struct Candidate {
  float logit;
  Token token;
};

// The tokens that are still in the running, which the steps below narrow down to one.
// No step's result depends on how the standard library sorts, so a seed means the same everywhere.
using Candidates = std::span<Candidate>;

// Logits of which only some blocks may have been computed. The others count as minus infinity.
inline constexpr size_t kLogitBlock = 32;
struct KnownLogits {
  bool knows(size_t block) const { return blocks.empty() || blocks[block]; }
  bool has(Token token) const {
    return static_cast<size_t>(token) < values.size() && knows(token / kLogitBlock);
  }
  KnownLogits first(size_t tokens) const {
    return {values.first(std::min(tokens, values.size())), blocks};
  }

  std::span<const float> values;
  std::span<const bool> blocks = {};  // Empty means all.
};

// The `k` highest logits, ties going to the lower token, in `room`, which has one element a logit
// or else 2k + 32.
// NaN and minus infinity are left out, so there may be fewer, or none.
// So are the tokens that a `filter` forbids. It is asked only about those that could be kept.
Candidates keep_top_k(KnownLogits known, size_t k, Candidates room,
                      const TokenFilter* filter = nullptr);

// The rest need at least one candidate, and leave at least one.

Candidate likeliest(Candidates candidates);

// These need finite logits.

// Keeps those among the likeliest that make up `top_p` of the probability, and that are at least
// `min_p` times as likely as the best.
Candidates keep_likely(Candidates candidates, float top_p, float min_p);

// The token on which `uniform`, in [0, 1), falls.
Token draw(Candidates candidates, float temperature, double uniform);

// Each has the meaning that it has in llama.cpp.
struct SamplerOptions {
  float temperature = 0.8F;  // 0 always takes the likeliest token.
  int32_t top_k = 40;        // 0 is off.
  float top_p = 0.95F;       // 1 is off.
  float min_p = 0.05F;       // 0 is off.
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  int32_t repeat_last_n = 64;  // The tokens that penalties look at; -1 is limits::kPenaltyWindow.
  bool ignore_eos = false;
  uint64_t seed = 0;

  Status validate() const;
};

// Holds nothing between two calls, so the conversations of an engine share one.
struct SamplerScratch {
  SamplerScratch(Arena& arena, size_t vocabulary);

  std::span<float> logits;          // [vocabulary]
  std::span<Candidate> candidates;  // [vocabulary]
  std::span<Token> recent;          // [limits::kPenaltyWindow]
};

// What a token is drawn under, beside the sampler's own options.
struct Draw {
  size_t tokens;                      // Logits beyond them are padding. `scratch` has room for all.
  std::span<const Token> end_tokens;  // Those that ignore_eos rules out.
  SamplerScratch& scratch;
  const TokenFilter* filter =
      nullptr;  // It is as if the model knew only the tokens that it allows.
  LogitBiases biases = {};
};

// All of its state is plain bytes in the arena, so a copy of them is a copy of the sampler.
class Sampler {
 public:
  explicit Sampler(Arena& arena);
  // Forgets all tokens and starts again from the seed. A failure changes nothing.
  Status reset(const SamplerOptions& options);
  // The same, with the options that it has.
  void restart();
  // Starts again from the seed, and remembers the tokens.
  Status set_options(const SamplerOptions& options);

  const SamplerOptions& options() const;

  // Adds a token, of the prompt or of the reply, to those that penalties look at.
  void remember(Token token);
  // The last that was added, of which there must be one.
  Token last_token() const;

  // An index into `logits`, whatever they hold: NaN is never preferred, and infinity always is. It
  // is kNoToken if a filter allows none. It does not remember() the result.
  Token sample(KnownLogits logits, const Draw& draw);

  // sample() depends only on these: the top_k() highest logits once they are adjusted. Unless that
  // is all, they come in falling order.
  Candidates candidates(KnownLogits logits, const Draw& draw) const;
  size_t top_k(size_t tokens) const;
  // Whether those of the known logits give the token that all would, if no other is above
  // `ceiling`.
  bool is_settled(Candidates candidates, size_t k, float ceiling) const;
  // The tokens whose logits penalties change, some perhaps twice.
  std::span<Token> penalised(SamplerScratch& scratch) const;

  void save(StateWriter& out) const;
  // `position` is the number of tokens that it has been given.
  void load(StateReader& in, uint64_t position, size_t vocabulary);

 private:
  struct State;

  KnownLogits adjust(KnownLogits logits, const Draw& draw) const;

  State* state_;
};

}  // namespace shears
