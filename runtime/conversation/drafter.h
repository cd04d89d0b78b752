// Guesses the next tokens of a reply, with no second model. A guess decides only how soon a token
// comes, and never which.
//
// It has three sources: what followed the same tokens in the history, what the model found
// likeliest after them in earlier logits, and what an automaton forces. It learns how often each
// kind of guess is right and what a row of a pass costs, and ends a draft where one more would not
// pay. The conversations of an engine share one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "runtime/base/limits.h"
#include "runtime/conversation/history.h"
#include "runtime/text/automaton.h"
#include "runtime/text/sampler.h"
#include "runtime/text/tokenizer.h"

namespace shears {

class Sequence;

class Drafter {
 public:
  struct Context {
    const History& history;  // It ends with `last`, unless it is empty.
    Token before;            // This and `last` are the text's last two.
    Token last;
    const Tokenizer& tokenizer;
    const Automaton* automaton;  // Null if there is none.
    Automaton::State state;
  };

  Drafter();

  // Whether the last call was for this sequence too. A draft lasts only until the next pass, so
  // replies that take turns would throw each other's away.
  bool stays_with(const Sequence& sequence) {
    if (sequence_ != &sequence) forget_draft();
    return std::exchange(sequence_, &sequence) == &sequence;
  }
  // Gives `last` and up to `max` drafted tokens. They last until the next call.
  std::span<const Token> draft(const Context& context, size_t max);
  // The time of the pass that read those.
  void learn_time(double seconds);
  // The reply's next token, whether or not it was drafted, and the logits that it was drawn from.
  void learn_token(Token token, KnownLogits logits);
  // The next token is of another reply.
  void forget_draft() { checked_ = guessed_; }

 private:
  static constexpr size_t kMaxMatch = 8;
  static constexpr size_t kSuccessorKinds = 12;
  static constexpr size_t kKinds = 1 + kMaxMatch + kSuccessorKinds;
  static constexpr size_t kSuccessors = 1 << 14;

  struct Guess {
    Token token = kNoToken;
    size_t kind = 0;
  };
  using Guesses = std::array<Guess, 4>;  // For one position.
  // What the last logits after one or two tokens had first.
  struct Successor {
    Token token = kNoToken;
    uint16_t check = 0;     // Of the hash of those tokens.
    uint8_t repeats = 0;    // How often in a row it has been that token again, up to 2.
    bool is_clear = false;  // Whether it was far ahead of the next.
  };
  struct Tally {
    float right;
    float tries;
  };
  struct Match {
    uint64_t next = 0;  // The position after it.
    size_t length = 0;
  };

  static Guess forced_guess(const Context& context, Automaton::State state);
  Match longest_match(const History& history) const;
  Guess successor_guess(Token before, Token last) const;
  void set_successor(Token before, Token last, Token token, bool is_clear);
  void learn_logits(size_t row, KnownLogits logits);
  float chance_of(Guess guess) const {
    return tallies_[guess.kind].right / tallies_[guess.kind].tries;
  }

  std::array<Successor, kSuccessors> successors_{};
  std::array<Tally, kKinds> tallies_;
  double pass_seconds_ = 0;  // Of one row.
  double row_cost_;          // Of each further one, as a share of that.

  const Sequence* sequence_ = nullptr;
  Token before_ = kNoToken;
  std::array<Token, 1 + limits::kDraftTokens> tokens_{};
  size_t size_ = 0;
  // One more than were drafted, so that a kind which never pays can still be seen to.
  std::array<Guesses, 1 + limits::kDraftTokens> guesses_{};
  size_t guessed_ = 0;
  size_t checked_ = 0;
};

}  // namespace shears
