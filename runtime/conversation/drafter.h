// Guesses the next tokens of a reply, with no second model. A guess decides only how soon a token
// comes, and never which.
//
// It has three sources: what followed the same tokens in the history, what the model found
// likeliest after them in earlier logits (at first, what is usual in English), and what an
// automaton forces. It learns how often each kind of guess is right and what a row of a pass costs,
// and ends a draft where one more would not pay. The conversations of an engine share one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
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

  // It starts with the common phrases that are whole tokens of the tokenizer.
  explicit Drafter(const Tokenizer& tokenizer);

  // Whether the last call was for this sequence too. A draft lasts only until the next pass, so
  // replies that take turns would throw each other's away.
  bool stays_with(const Sequence& sequence) {
    if (sequence_ != &sequence) forget_draft();
    return std::exchange(sequence_, &sequence) == &sequence;
  }
  // Gives `last` and up to `max` drafted tokens. They last until the next call.
  std::span<const Token> draft(const Context& context, size_t max);
  // The time of the pass that read those, and that of each draw from it.
  void add_time(double seconds) { seconds_ += checked_ < size_ ? seconds : 0; }
  // The reply's next token, whether or not it was drafted, and the logits that it was drawn from.
  void learn_token(Token token, KnownLogits logits);
  // The next token is of another reply.
  void forget_draft() { checked_ = size_; }

 private:
  static constexpr size_t kMaxMatch = 8;
  // The kinds of guesses, each of which has its own tally.
  static constexpr size_t kForcedKind = 0;
  static constexpr size_t kCommaKind = 1;            // After a token that nothing is known of.
  static constexpr size_t kFirstMatchKind = 2;       // [length: 1, 2, 3, 4 to 7, 8][Support]
  static constexpr size_t kFirstSuccessorKind = 17;  // [one token or two][is_clear][repeats]
  static constexpr size_t kKinds = 33;
  static constexpr size_t kSuccessors = 1 << 14;

  struct Guess {
    Token token = kNoToken;
    size_t kind = 0;
  };
  using Guesses = std::array<Guess, 4>;  // For one position.
  static constexpr uint8_t kUsual = 3;
  // What the last logits after one or two tokens had first.
  struct Successor {
    Token token = kNoToken;
    uint16_t check = 0;     // Of the hash of those tokens.
    uint8_t repeats = 0;    // How often in a row it has been that token again, up to 2, or kUsual.
    bool is_clear = false;  // Whether it was far ahead of the next.
  };
  struct Tally {
    float right;
    float tries;
  };
  // How many of the longest matches go on with the token that most of them do.
  enum class Support : uint8_t { only_match, majority, minority };

  static Guess forced_guess(const Context& context, Automaton::State state);
  Guess match_guess(const History& history) const;
  Guess successor_guess(Token before, Token last) const;
  void set_usual(const Tokenizer& tokenizer, std::string_view words, Token token, bool is_clear);
  void set_successor(Token before, Token last, Token token, bool is_clear);
  void learn_time();
  void learn_logits(size_t row, KnownLogits logits);
  float chance_of(Guess guess) const {
    return tallies_[guess.kind].right / tallies_[guess.kind].tries;
  }

  std::array<Successor, kSuccessors> successors_{};
  std::array<Tally, kKinds> tallies_;
  Token comma_;
  double seconds_ = 0;       // Of the last draft so far.
  double pass_seconds_ = 0;  // Of one row.
  double row_cost_;          // Of each further one, as a share of that.

  const Sequence* sequence_ = nullptr;
  Token before_ = kNoToken;
  std::array<Token, 1 + limits::kDraftTokens> tokens_{};
  size_t size_ = 0;
  // One more than were drafted, so that a kind which never pays can still be seen to.
  std::array<Guesses, 1 + limits::kDraftTokens> guesses_{};
  size_t checked_ = 0;
};

}  // namespace shears
