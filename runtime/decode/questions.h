// What a conversation will be asked about the text that it is reading.
//
// Counts cannot keep a fact that no query has looked at yet. So the questions are asked in passing,
// at fixed positions, and the slots that they attend to are evicted last.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/limits.h"
#include "runtime/base/state_file.h"
#include "runtime/base/status.h"
#include "runtime/cache/budget.h"
#include "runtime/decode/attention.h"
#include "runtime/text/token.h"

namespace shears {

class Questions {
 public:
  Questions(Arena& arena, const Shape& shape, const Budget& budget, size_t max_tokens);

  // `question` is the tokens that will follow the text, up to where the answer starts. A failure
  // changes nothing.
  Status add(std::span<const Token> question);
  // Ends the asking. The slots that were last chosen stay so.
  void clear() { count_ = 0; }
  void copy_from(const Questions& other);
  void save(StateWriter& out) const;
  void load(StateReader& in);

  bool has_room() const { return !tokens_.empty(); }
  size_t size() const { return count_; }
  std::span<const Token> operator[](size_t index) const {
    return tokens_.first(starts_[index + 1]).subspan(starts_[index]);
  }
  size_t tokens() const { return starts_[count_]; }

  // Whether they are asked before the token at `position` is read.
  bool due(uint64_t position) const;
  // How many tokens can be read from `position` before they may be due again.
  size_t tokens_until_due(uint64_t position) const;

 private:
  size_t longest() const;
  size_t interval() const;

  std::span<Token> tokens_;
  std::array<uint32_t, limits::kQuestions + 1> starts_{};
  size_t count_ = 0;

  size_t vocabulary_;
  size_t mean_slots_;
  size_t lossless_;
  uint64_t max_positions_;
  bool heeded_;  // Whether the policy takes votes.
};

// Turns the attention that questions give to a layer's slots into votes. It holds scratch, and
// nothing between two askings.
class Votes {
 public:
  Votes(Arena& arena, const Shape& shape, const EngineOptions& options, size_t max_blocks);

  // They hold the tokens of the question that is being asked.
  std::span<Bank> side_banks() const { return side_banks_; }
  void clear_side_bank(size_t head, size_t head_size) const;

  // Keeps the most that any token of the questions has given to each slot of a block.
  void tally(const Attention::Step& step, const Attention::Attended& block) const;
  // After the last step, replaces a head's voted slots. A slot's vote is the best tally among its
  // neighbours in the text, because a question finds a fact's opening words and the answer needs
  // all of them.
  void select(const Attention::Step& step, size_t head, const Ranking& ranking,
              size_t thread) const;

  // Rotates each voted key that has grown old, once, to a position not long before the end of the
  // reach. From then on it is far: a query that stands at that end scores it. Pins never move.
  void keep_in_reach(const Shape& shape, const LayerShape& layer, Head& head, const StepStart& step,
                     const KeyRotator& rotator) const;

 private:
  float* tallies_of(const Attention::Step& step, size_t head, const Bank& bank) const;

  const Kernels& kernels_;
  std::span<Bank> side_banks_;         // One layer's.
  std::span<float> tallies_;           // [block][slot]
  std::span<std::span<float>> lines_;  // For each thread, tallies in the order of the text.
};

}  // namespace shears
