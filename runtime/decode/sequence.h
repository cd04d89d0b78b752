// One stream of tokens: its cache, its questions, its latest logits, and its sampler.
#pragma once

#include <optional>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/cache/cache.h"
#include "runtime/decode/output_layer.h"
#include "runtime/decode/questions.h"
#include "runtime/text/sampler.h"

namespace shears {

// An engine makes its sequences, and feeds them.
class Sequence {
 public:
  // With `whole`, all of its parts are charged to that category.
  Sequence(Arena& arena, const Shape& shape, const Budget& budget, size_t question_tokens,
           std::optional<Category> whole = std::nullopt);

  Cache& cache() { return cache_; }
  const Cache& cache() const { return cache_; }
  Questions& questions() { return questions_; }
  Sampler& sampler() { return sampler_; }

  // The first tokens that were asked to be pinned, as far as they have been read.
  std::span<const Token> first_pins() const {
    return first_tokens_.first(to_size(std::min<uint64_t>(cache_.position(), cache_.asked_pins())));
  }
  std::span<const Token> late_pins() const { return late_tokens_.first(cache_.late_pins()); }
  // The last one read, or kNoToken.
  Token last_token() const { return cache_.position() == 0 ? kNoToken : sampler_.last_token(); }

  // Whether the last token read asked for a prediction of the next.
  bool has_prediction() const { return logits_position_ == cache_.position(); }
  // Empty unless it has one, and all of its logits have been computed.
  std::span<const float> logits() const {
    return has_prediction() && logits_.is_whole() ? logits_.values() : std::span<float>();
  }
  KnownLogits known_logits() const { return has_prediction() ? logits_.known() : KnownLogits(); }

  // Makes it the same as another sequence of the same engine, random numbers included.
  void copy_from(const Sequence& other);
  // Cache::untouched_tokens, as far as it knows which tokens those are.
  uint64_t untouched_tokens(size_t pins) const {
    return std::min<uint64_t>(cache_.untouched_tokens(pins), first_tokens_.size());
  }
  // Both go back to an earlier point. They end the questions, and start the sampler from its seed.
  void truncate(uint64_t tokens);
  void restore(const Sequence& checkpoint);
  // Deferred logits must have been completed.
  void save(StateWriter& out) const;
  // Gives its position, whether it applies or not.
  uint64_t load(StateReader& in, const Kernels& kernels, const Shape& shape, LoadLoss& loss);

 private:
  friend class Engine;
  static constexpr uint64_t kNoLogits = UINT64_MAX;

  size_t known_first_tokens(uint64_t position) const;
  void load_first_tokens(StateReader& in, const SavedCache& saved, size_t vocabulary);
  // It leaves the cache as it is.
  void restart_sampler();
  // They are about to be read.
  void remember(std::span<const Token> tokens);

  Cache cache_;
  Questions questions_;
  Checked state_start_;
  LogitRow logits_;
  Sampler sampler_;
  std::span<Token> first_tokens_;  // [pinnable], to look at again after a reset,
  std::span<Token> late_tokens_;   // and the same for the late pins.
  std::span<std::byte> state_;     // Of the four above.
  uint64_t logits_position_ = kNoLogits;
};

}  // namespace shears
