#include "runtime/decode/questions.h"

#include <algorithm>

#include "runtime/base/assert.h"

namespace shears {
namespace {

// How many positions each way a vote reaches.
constexpr size_t kVoteSpread = 7;

}  // namespace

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
      in.refuse(
          fail(Code::other_options,
               "the state's questions have more than the %zu tokens that this engine has room for",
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

Votes::Votes(Arena& arena, const Shape& shape, const EngineOptions& options, size_t max_blocks)
    : kernels_(*options.kernels) {
  if (options.question_tokens == 0) return;
  const size_t slots = round_up_to_tile(std::min(options.question_tokens, limits::kQuestionTokens));
  side_banks_ = arena.take_each<Bank>(shape.kv_heads, [&](size_t) {
    return Bank(arena, {slots, shape.head_size, SlotType::f32, SlotType::f32, 0});
  });
  tallies_ = arena.take<float>(max_blocks * kBlockSlots);
  lines_ = arena.take_each<std::span<float>>(options.threads, [&](size_t) {
    return arena.take<float>(2 * key_reach_of(shape) + 3 * kVoteSpread + 1);
  });
}

void Votes::clear_side_bank(size_t head, size_t head_size) const {
  Bank& bank = side_banks_[head];
  BankLayout layout = bank.layout();
  layout.head_size = head_size;
  bank = Bank(bank.bytes().data(), layout);
  bank.clear();
}

// The blocks of a head's coarse bank follow those of its precise one.
float* Votes::tallies_of(const Attention::Step& step, size_t head, const Bank& bank) const {
  const size_t precise = step.head(head).precise.used_slots(step.cache.position());
  const size_t block =
      step.first_block[head] + (bank.is_coarse() ? divide_up(precise, kBlockSlots) : 0);
  return &tallies_[block * kBlockSlots];
}

void Votes::tally(const Attention::Step& step, const Attention::Attended& block) const {
  float* tallies = tallies_of(step, block.head, block.bank) + block.slots.first;
  if (step.first_row == 0) std::fill_n(tallies, block.slots.tiles * kTileSlots, 0.0F);
  kernels_.peak_attention(block.rows, tallies);
}

void Votes::select(const Attention::Step& step, size_t head_index, const Ranking& ranking,
                   size_t thread) const {
  const Head& head = step.head(head_index);
  const StepStart start = step.cache.step_start(head, step.cache.position());
  const std::span<float> line = lines_[thread];
  ranking.find_ages(head, start);

  // Slots lie on the line by age, and far ones beyond them by position.
  const auto for_each_candidate = [&](auto visit) {
    Head::for_each_bank(head, [&](const Bank& bank, size_t first) {
      const float* tallies = tallies_of(step, head_index, bank);
      bank.live().for_each(bank.slots(), [&](size_t slot) {
        if (first + slot < start.pinned) return;
        const size_t place = bank.far().has(slot)
                                 ? start.reach + 2 * kVoteSpread + 1 + bank.position(slot)
                                 : kVoteSpread + static_cast<size_t>(ranking.ages[first + slot]);
        SHEARS_ASSERT(place + kVoteSpread < line.size());
        visit(first + slot, tallies[slot], line.subspan(place - kVoteSpread, 2 * kVoteSpread + 1));
      });
    });
  };
  for_each_candidate(
      [&](size_t, float, std::span<float> around) { std::ranges::fill(around, 0.0F); });
  for_each_candidate([&](size_t, float tally, std::span<float> around) {
    around[kVoteSpread] = std::max(around[kVoteSpread], tally);
  });
  std::fill_n(ranking.ranks.begin(), head.slots(), Ranking::kLowest);
  for_each_candidate([&](size_t slot, float, std::span<float> around) {
    ranking.ranks[slot] = Ranking::rank_of(std::ranges::max(around));
  });

  const auto unpinned = static_cast<float>(head.slots() - start.pinned);
  const auto winners = static_cast<size_t>(start.policy.voted_share * unpinned);
  const Cutoff last_loser = ranking.cutoff(kernels_, head, head.slots() - winners);
  Head::for_each_bank(head, [&](const Bank& bank, size_t first) {
    for (size_t slot = 0; slot < bank.slots(); ++slot) {
      const bool stood = ranking.ranks[first + slot] != Ranking::kLowest;
      bank.voted().set(slot, stood && !ranking.is_within(last_loser, first + slot));
    }
  });
}

void Votes::keep_in_reach(const Shape& shape, const LayerShape& layer, Head& head,
                          const StepStart& step, const KeyRotator& rotator) const {
  const size_t far_age = far_age_of(step.reach);
  Head::for_each_bank(head, [&](Bank& bank, size_t first) {
    bank.voted().for_each(bank.slots(), [&](size_t slot) {
      // A slot keeps its vote if it is pinned afterwards.
      if (first + slot < step.pinned || bank.far().has(slot)) return;
      if (bank.age(slot, step.position) <= far_age) return;
      const uint64_t from = bank.key_position(slot, step.position);
      // A modulus keeps neighbours in order.
      const size_t to = step.reach - 1 - far_age + static_cast<size_t>(from % (far_age / 4));
      rotator.rotate(kernels_, shape, layer, bank, slot, from, to);
      bank.make_far(slot, to);
    });
  });
}

}  // namespace shears
