#include "runtime/decode/questions.h"

#include <algorithm>

namespace shears {

Questions::Questions(Arena& arena, const Shape& shape, const Budget& budget, size_t max_tokens)
    : tokens_(arena.take<Token>(max_tokens)),
      vocabulary_(shape.vocabulary),
      mean_slots_(budget.mean_slots()),
      lossless_(budget.lossless_tokens()),
      max_positions_(shape.max_positions()),
      heeded_(budget.policy().voted_share > 0) {}

Status Questions::add(std::span<const Token> question) {
  if (question.empty() || question.size() > limits::kQuestionTokens) {
    return fail(Code::bad_argument, "the question has %zu tokens; it must have from 1 to %zu",
                question.size(), limits::kQuestionTokens);
  }
  if (count_ == limits::kQuestions) {
    return fail(Code::bad_argument, "there can be only %zu questions", limits::kQuestions);
  }
  if (tokens() + question.size() > tokens_.size()) {
    return fail(Code::bad_argument, "the questions have %zu tokens; the plan has room for %zu",
                tokens() + question.size(), tokens_.size());
  }
  SHEARS_TRY(check_tokens(question, vocabulary_));
  std::ranges::copy(question, tokens_.subspan(tokens()).begin());
  starts_[count_ + 1] = static_cast<uint32_t>(tokens() + question.size());
  ++count_;
  return {};
}

void Questions::copy_from(const Questions& other) {
  std::ranges::copy(other.tokens_, tokens_.begin());
  starts_ = other.starts_;
  count_ = other.count_;
}

void Questions::save(StateWriter& out) const {
  out.put<uint32_t>(static_cast<uint32_t>(count_));
  for (size_t i = 0; i < count_; ++i) out.put_list<Token>((*this)[i]);
}

void Questions::load(StateReader& in) {
  const size_t count = in.get_count(limits::kQuestions, "questions");
  if (in.applies()) clear();
  std::array<Token, limits::kQuestionTokens> question{};
  for (size_t i = 0, all = 0; i < count; ++i) {
    const size_t size = load_tokens(in, question, vocabulary_, "questions");
    in.require(size > 0, "questions");
    all += size;
    if (all > tokens_.size()) {
      in.refuse(fail(Code::other_options, "the state's questions need more room than %zu tokens",
                     tokens_.size()));
    }
    if (in.applies()) in.refuse(add(std::span(question).first(size)));
  }
}

bool Questions::due(uint64_t position) const {
  if (count_ == 0 || !heeded_ || position + longest() > max_positions_) return false;
  return position > 0 && position % interval() == 0 && position + interval() > lossless_;
}

size_t Questions::tokens_until_due(uint64_t position) const {
  if (count_ == 0 || !heeded_) return SIZE_MAX;
  return interval() - static_cast<size_t>(position % interval());
}

size_t Questions::longest() const {
  size_t max = 0;
  for (size_t i = 0; i < count_; ++i) max = std::max(max, (*this)[i].size());
  return max;
}

// A head of the mean size spares its newest quarter, so it holds each token until the next asking.
// But no question may add more than a quarter to the tokens read.
size_t Questions::interval() const {
  return divide_up(std::max(mean_slots_ / 4, 4 * longest()), kStep) * kStep;
}

}  // namespace shears
