// What a pass keeps of drafted tokens, so that they can join a cache without another pass.
//
// A draft follows its pass's one real token, within a step, so nothing is evicted for it. Its keys
// and values go into free slots, and its hits are noted here instead of counted. After the pass
// those slots are free again, so the cache is as if there had been no draft. To accept a token is
// then to claim its slots, which still hold it, and to count its hits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/cache/cache.h"
#include "runtime/decode/options.h"

namespace shears {

// It holds the draft of the last pass. Heads count through all layers, and tokens from the first
// drafted one.
class Speculation {
 public:
  Speculation(Arena& arena, const Shape& shape, const Budget& budget, const EngineOptions& options);

  // The most tokens that may follow the cache's next.
  size_t room_in(const Cache& cache) const;

  // Before the pass, and after it. The cache has then advanced by the real token.
  void begin(const Cache& cache) const;
  void withdraw(const Cache& cache, size_t tokens) const;

  // Within the pass. A block's tokens come in order.
  uint32_t* slots_of(size_t head) const { return &slots_[head * kStep]; }  // By place in the step.
  void note_hits(const Kernels& kernels, size_t head, size_t first_slot, size_t token,
                 const Observation& seen) const;
  void note_loss(size_t head, size_t token, float loss) const {
    losses_[head * kStep + token] = loss;
  }

  // The tokens before it have been accepted.
  void accept(Cache& cache, size_t token) const;

 private:
  uint8_t* hits_of(size_t head, size_t token) const {
    return &hits_[token / 2 * starts_.back() + starts_[head]];
  }

  size_t max_tokens_;
  std::span<uint32_t> slots_;   // [head][kStep]
  std::span<float> losses_;     // [head][kStep]
  std::span<uint32_t> starts_;  // [heads + 1]: where each head's slots lie among those of all.
  std::span<uint8_t> hits_;     // [pair of tokens][slot], with four bits for each token.
};

}  // namespace shears
