#include "runtime/conversation/drafter.h"

#include <algorithm>

#include "runtime/conversation/common_phrases.h"

namespace shears {
namespace {

constexpr uint64_t kSearchedTokens = 1 << 14;  // The newest of the history.
constexpr float kClearMargin = 2;              // Between the two highest logits.
constexpr float kFirstTries = 8;               // What the first chances are worth.
constexpr float kRememberedTries = 64;
constexpr double kFirstRowCost = 0.08;

// Where the successor of two tokens is kept, and what tells it from others kept there.
struct Place {
  size_t index;
  uint16_t check;
};

Place place_of(Token before, Token last, size_t table_size) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const uint64_t pair = uint64_t{static_cast<uint32_t>(before)} << 32 | static_cast<uint32_t>(last);
  const auto hash = static_cast<uint32_t>(pair * kGoldenRatio >> 32);
  return {hash % table_size, static_cast<uint16_t>(hash >> 16)};
}

}  // namespace

Drafter::Drafter(const Tokenizer& tokenizer)
    : comma_(tokenizer.tokens().find_ordinary(",")), row_cost_(kFirstRowCost) {
  // clang-format off
  constexpr std::array<float, kKinds> kFirstChances = {
      0.8F, 0.08F,
      0.3F, 0.5F, 0.15F,  0.5F, 0.7F, 0.2F,  0.7F, 0.75F, 0.25F,  0.75F, 0.75F, 0.25F,  0.9F, 0.9F, 0.35F,
      0.12F, 0.25F, 0.35F, 0.25F,  0.25F, 0.5F, 0.65F, 0.55F,
      0.25F, 0.45F, 0.55F, 0.3F,   0.5F, 0.7F, 0.8F, 0.6F};
  // clang-format on
  for (size_t kind = 0; kind < kKinds; ++kind)
    tallies_[kind] = {kFirstChances[kind] * kFirstTries, kFirstTries};
  for (const CommonSuccessor& common : kCommonSuccessors) {
    const Token token = tokenizer.tokens().find_ordinary(common.text);
    if (token == kNoToken) continue;
    set_usual(tokenizer, common.often_after, token, false);
    set_usual(tokenizer, common.mostly_after, token, true);
  }
}

// The first word of each may start a line, and so have no space before it.
void Drafter::set_usual(const Tokenizer& tokenizer, std::string_view words, Token token,
                        bool is_clear) {
  const auto token_of = [&](std::string_view word, bool spaced) {
    std::array<char, 24> text{' '};
    const size_t size = word.copy(&text[1], text.size() - 1);
    return tokenizer.tokens().find_ordinary(spaced ? std::string_view(text.data(), size + 1)
                                                   : word);
  };
  while (!words.empty()) {
    const std::string_view phrase = words.substr(0, words.find(' '));
    words.remove_prefix(std::min(words.size(), phrase.size() + 1));
    const std::string_view first = phrase.substr(0, phrase.find('_'));
    const std::string_view second = phrase.substr(std::min(phrase.size(), first.size() + 1));
    for (const bool spaced : {true, false}) {
      const Token start = token_of(first, spaced);
      const Token last = second.empty() ? start : token_of(second, second[0] >= 'A');
      if (start == kNoToken || last == kNoToken || (!spaced && first[0] >= 'a')) continue;
      const Place place = place_of(second.empty() ? kNoToken : start, last, kSuccessors);
      successors_[place.index] = {token, place.check, kUsual, is_clear};
    }
  }
}

// ---- The sources

// The longest token that the automaton leaves no choice about.
Drafter::Guess Drafter::forced_guess(const Context& context, Automaton::State state) {
  std::array<char, 24> bytes{};
  Guess guess{.kind = kForcedKind};
  for (size_t size = 0; context.automaton != nullptr && size < bytes.size();) {
    const std::bitset<256> next = context.automaton->next_bytes(state);
    if (next.count() != 1) break;
    size_t byte = 0;
    while (!next[byte]) ++byte;
    bytes[size] = static_cast<char>(byte);
    context.automaton->advance(state, {&bytes[size++], 1});
    const Token token = context.tokenizer.tokens().find_ordinary({bytes.data(), size});
    if (token != kNoToken) guess.token = token;
  }
  return guess;
}

// What most often followed the longest match of the text's end, which is the history and the draft
// so far. The newest of equals wins.
Drafter::Guess Drafter::match_guess(const History& history) const {
  const auto from_end = [&](size_t back) {
    if (back < size_) return tokens_[size_ - 1 - back];
    const uint64_t position = history.end() - 2 - (back - size_);
    return history.holds(position) ? history[position].token() : kNoToken;
  };
  const Token last = from_end(0);
  size_t longest = 0;
  size_t matches = 0;
  std::array<Token, 16> followers{};  // Of the newest matches, in a ring.
  const uint64_t end = history.end() - std::min<uint64_t>(history.end(), 1);
  history.for_each(end - std::min(end, kSearchedTokens), end, [&](HistoryEntry entry, uint64_t at) {
    if (entry.token() != last) return;
    size_t length = 1;
    while (length < kMaxMatch && history.holds(at - length) &&
           history[at - length].token() == from_end(length))
      ++length;
    if (length < longest) return;
    if (length > std::exchange(longest, length)) matches = 0;
    followers[matches++ % followers.size()] = history[at + 1].token();
  });
  if (matches == 0) return {};

  const auto voters = std::span(followers).first(std::min(matches, followers.size()));
  Token best = kNoToken;
  size_t most = 0;
  for (size_t i = matches - voters.size(); i < matches; ++i) {
    const Token token = followers[i % followers.size()];
    const auto votes = static_cast<size_t>(std::ranges::count(voters, token));
    if (votes < most) continue;
    best = token;
    most = votes;
  }
  const Support support = matches == 1               ? Support::only_match
                          : 2 * most > voters.size() ? Support::majority
                                                     : Support::minority;
  const size_t length_class = longest == kMaxMatch ? 4 : std::min<size_t>(longest, 4) - 1;
  return {best, kFirstMatchKind + 3 * length_class + static_cast<size_t>(support)};
}

// After one token if `before` is kNoToken.
Drafter::Guess Drafter::successor_guess(Token before, Token last) const {
  const Place place = place_of(before, last, kSuccessors);
  const Successor& entry = successors_[place.index];
  if (entry.check != place.check || entry.token == kNoToken) {
    return before == kNoToken ? Guess{comma_, kCommaKind} : Guess();
  }
  const size_t state = (before == kNoToken ? 0 : 8) + (entry.is_clear ? 4 : 0) + entry.repeats;
  return {entry.token, kFirstSuccessorKind + state};
}

// ---- A draft

// A row pays if its chance of being used exceeds the tokens that its time would bring otherwise.
std::span<const Token> Drafter::draft(const Context& context, size_t max) {
  learn_time();
  before_ = context.before;
  tokens_[0] = context.last;
  size_ = 1;
  checked_ = 0;
  Automaton::State state = context.state;
  double chance = 1;    // That all of it is right.
  double expected = 1;  // The tokens that the pass will bring.
  while (true) {
    const Token last = tokens_[size_ - 1];
    Guesses& guesses =
        guesses_[size_ - 1] = {forced_guess(context, state), match_guess(context.history),
                               successor_guess(size_ == 1 ? before_ : tokens_[size_ - 2], last),
                               successor_guess(kNoToken, last)};
    Guess best;
    Automaton::State after_best = state;
    for (Guess& guess : guesses) {
      Automaton::State after = state;
      if (context.tokenizer.ends_generation(guess.token) ||
          (context.automaton != nullptr &&
           !context.automaton->advance(after, context.tokenizer.spelled(guess.token)))) {
        guess.token = kNoToken;
      }
      if (guess.token == kNoToken ||
          (best.token != kNoToken && chance_of(guess) <= chance_of(best)))
        continue;
      best = guess;
      after_best = after;
    }
    if (best.token == kNoToken || size_ > max) break;
    chance *= chance_of(best);
    if (chance * (1 + row_cost_ * static_cast<double>(size_ - 1)) <= row_cost_ * expected) break;

    expected += chance;
    tokens_[size_++] = best.token;
    state = after_best;
  }
  return std::span(tokens_).first(size_);
}

// ---- Learning

void Drafter::set_successor(Token before, Token last, Token token, bool is_clear) {
  const Place place = place_of(before, last, kSuccessors);
  Successor& entry = successors_[place.index];
  const bool is_again = entry.check == place.check && entry.token == token;
  entry = {token, place.check, static_cast<uint8_t>(is_again ? std::min(entry.repeats + 1, 2) : 0),
           is_clear};
}

void Drafter::learn_logits(size_t row, KnownLogits logits) {
  std::array<Candidate, 64> room;
  const Candidates top = keep_top_k(logits, 2, room);
  if (top.size() < 2) return;
  const bool is_clear = top[0].logit - top[1].logit > kClearMargin;
  for (const Token before : {row == 0 ? before_ : tokens_[row - 1], kNoToken}) {
    set_successor(before, tokens_[row], top[0].token, is_clear);
  }
}

// One pass that another process has slowed must not end all drafts, and if none is drafted, the
// cost drifts back to where it is tried again.
void Drafter::learn_time() {
  const double seconds = std::exchange(seconds_, 0);
  if (size_ == 0 || seconds == 0) return;
  constexpr double kRate = 0.125;
  constexpr double kMinRowCost = 0.02;
  if (size_ == 1) {
    pass_seconds_ += pass_seconds_ == 0
                         ? seconds
                         : kRate * (std::min(seconds, 2 * pass_seconds_) - pass_seconds_);
    if (row_cost_ > kFirstRowCost) row_cost_ *= 0.998;
  } else if (pass_seconds_ > 0) {
    const double cost = (seconds / pass_seconds_ - 1) / static_cast<double>(size_ - 1);
    row_cost_ = std::max(kMinRowCost, row_cost_ + kRate * std::clamp(cost - row_cost_, -0.1, 0.1));
  }
}

void Drafter::learn_token(Token token, KnownLogits logits) {
  if (checked_ == size_) return;
  learn_logits(checked_, logits);
  for (const Guess& guess : guesses_[checked_++]) {
    if (guess.token == kNoToken) continue;
    Tally& tally = tallies_[guess.kind];
    const float kept = tally.tries < kRememberedTries ? 1 : 1 - 1 / kRememberedTries;
    tally = {tally.right * kept + (guess.token == token ? 1.0F : 0.0F), tally.tries * kept + 1};
  }
  if (checked_ >= size_ || tokens_[checked_] != token) forget_draft();
}

}  // namespace shears
