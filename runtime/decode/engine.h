// An engine: a model made ready to run, and its sequences, all in one block of planned size.
//
// After create() nothing allocates, and a call that is given bad arguments fails before it changes
// anything. An engine is called from one thread, the one that made it.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>

#include "runtime/base/status.h"
#include "runtime/base/system/pages.h"
#include "runtime/decode/decoder.h"
#include "runtime/decode/options.h"
#include "runtime/decode/sequence.h"
#include "runtime/model/model.h"
#include "runtime/text/chat.h"
#include "runtime/text/encoder.h"
#include "runtime/text/tokenizer.h"

namespace shears {

// The memory that an engine needs. It depends on the model and the options, never on any text.
struct Plan {
  std::array<uint64_t, kCategories> categories{};  // The parts of the block.
  uint64_t block_bytes = 0;
  uint64_t mapped_bytes = 0;  // Of the model's file, which stay resident beside the block.

  uint64_t bytes(Category category) const { return categories[static_cast<size_t>(category)]; }
  Status check_addressable() const;
  Status check_block(std::span<const std::byte> block) const;
};

// Which of a run's tokens are to predict the one after them. `all` needs the option all_logits.
// `deferred` is the last, with logits that wait for Engine::sample or Engine::complete_logits.
enum class Logits : uint8_t { none, last, all, deferred };

// The next tokens of one sequence.
struct Run {
  Sequence* sequence;
  std::span<const Token> tokens;
  Logits logits = Logits::last;
};

class Engine {
 public:
  struct Destroy {
    void operator()(Engine* engine) const { engine->~Engine(); }
    GapGuard gaps;
  };
  using Handle = std::unique_ptr<Engine, Destroy>;

  static Result<Plan> plan(const Model& model, const EngineOptions& options);

  // The engine lies in `block`, which has the planned size and is aligned to Arena::kAlignment.
  // The block and the model's bytes must outlive it.
  static Result<Handle> create(const Model& model, const EngineOptions& options,
                               std::span<std::byte> block);

  const Shape& shape() const { return decoder_.shape(); }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  const Chat& chat() const { return chat_; }
  const Weights& weights() const { return decoder_.weights(); }
  Encoder& encoder() { return encoder_; }
  std::span<Sequence> sequences() { return sequences_; }
  // Room for a copy of each, if the options ask for that.
  std::span<Sequence> checkpoints() { return checkpoints_; }
  size_t chunk() const { return chunk_; }

  // The most tokens of a sequence's next run: a chunk, or fewer if its questions fall due or its
  // pool's round ends. Layers that share keys and values give all logits only a step at a time.
  size_t max_tokens(const Sequence& sequence) const;

  // One forward pass over at most a chunk of tokens, from different sequences. Questions that
  // are due are asked first. After Code::not_finite the caches must be cleared.
  Status forward(std::span<const Run> runs, Probe* probe = nullptr);
  // The logits that the last forward() was asked for, run after run, unless all were deferred.
  // They last until the next pass, draw or completion.
  std::span<const float> logits(size_t row) const { return decoder_.output().logits(row); }
  // Computes all of the sequence's logits, if they were deferred.
  Status complete_logits(Sequence& sequence);

  // Drafts. A pass reads the first of `tokens`, and computes the rest too, of which there are at
  // most max_draft(). The sequence then stands as if they had not been there. Logits are deferred.
  size_t max_draft(const Sequence& sequence) const;
  Status speculate(Sequence& sequence, std::span<const Token> tokens);
  // If `token` is the next of that draft, this reads it with no pass, to the same bits.
  bool accept(Sequence& sequence, Token token);
  // Call it if the sequence changes in any other way than by a pass.
  void drop_draft() { draft_ = {}; }

  // Reads any number of tokens, a chunk at a time, and predicts the next.
  Status feed(Sequence& sequence, std::span<const Token> tokens);

  // Room for the tokens of a pin, wherever the sequence stands.
  static std::span<Token> room_to_pin(Sequence& sequence);
  // Reads the first `count` tokens of that room, and never evicts them. Their keys are then turned
  // to lie right behind the other pins. A refusal changes nothing.
  Status read_and_pin(Sequence& sequence, size_t count);

  // Makes it as if it had read only its pinned tokens, and starts its sampler from the seed. It
  // reads late pins again, and all of them if the model has windows or recurrent layers.
  Status reset_to_pinned(Sequence& sequence);

  // Draws the next token from the sequence's logits. It is not yet fed.
  Result<Token> sample(Sequence& sequence, const TokenFilter* filter = nullptr,
                       LogitBiases biases = {});

 private:
  struct Inputs;
  struct Draft {
    const Sequence* sequence = nullptr;
    std::array<Token, 1 + limits::kDraftTokens> tokens{};  // Those of the pass.
    size_t size = 0;
    size_t next = 0;
    uint64_t pass = 0;  // As OutputLayer counts them.
  };

  static Result<Inputs> check(const Model& model, const EngineOptions& options);
  Engine(Arena& arena, const Inputs& inputs);
  Status build(const Inputs& inputs);

  Status read(Sequence& sequence, std::span<const Token> tokens, Logits logits);
  Status check(const Run& run) const;
  Status check(std::span<const Run> runs) const;
  Status hand_out_logits(std::span<const Run> runs);
  void set_prediction(Sequence& sequence, size_t row);
  static Status drop_prediction(Sequence& sequence);

  size_t chunk_;
  size_t logit_rows_;
  bool goes_by_steps_;
  Decoder decoder_;
  std::span<Decoder::Run> runs_;  // One for each sequence.
  Tokenizer tokenizer_;
  Chat chat_;
  Encoder encoder_;
  SamplerScratch sampler_scratch_;
  std::span<Sequence> sequences_;
  std::span<Sequence> checkpoints_;
  Draft draft_;
  PageLock lock_;
};

}  // namespace shears
