#include "runtime/decode/sequence.h"

#include <algorithm>
#include <cmath>

namespace shears {

Sequence::Sequence(Arena& arena, const Shape& shape, const Budget& budget, size_t question_tokens,
                   std::optional<Category> whole)
    : cache_(arena, shape, budget, whole),
      questions_(arena.charge_to(whole.value_or(Category::text)), shape, budget, question_tokens),
      state_start_(arena.used()),
      logits_(arena.charge_to(whole.value_or(Category::sampling)), shape),
      sampler_(arena),
      first_tokens_(arena.take<Token>(budget.pinnable())),
      late_tokens_(arena.take<Token>(budget.pinnable())),
      state_(arena.since(state_start_)) {}

void Sequence::remember(std::span<const Token> tokens) {
  uint64_t position = cache_.position();
  for (const Token token : tokens) {
    sampler_.remember(token);
    if (position < first_tokens_.size()) first_tokens_[to_size(position++)] = token;
  }
}

void Sequence::restart_sampler() {
  sampler_.restart();
  for (const Token token : first_tokens_.first(to_size(cache_.position())))
    sampler_.remember(token);
}

void Sequence::copy_from(const Sequence& other) {
  if (&other == this) return;
  cache_.copy_from(other.cache_);
  questions_.copy_from(other.questions_);
  copy_spans(other.state_, state_);
  logits_position_ = other.logits_position_;
}

void Sequence::truncate(uint64_t tokens) {
  cache_.truncate(tokens);
  questions_.clear();
  restart_sampler();
  logits_position_ = kNoLogits;
}

void Sequence::restore(const Sequence& checkpoint) {
  const SamplerOptions options = sampler_.options();
  copy_from(checkpoint);
  questions_.clear();
  static_cast<void>(sampler_.set_options(options));  // It had them, so they are valid.
}

size_t Sequence::known_first_tokens(uint64_t position) const {
  return to_size(std::min<uint64_t>({position, first_tokens_.size(), cache_.max_first_pins()}));
}

void Sequence::save(StateWriter& out) const {
  cache_.save(out, questions_.tokens());
  out.put_section("PINS", [&] {
    out.put_list<Token>(first_tokens_.first(known_first_tokens(cache_.position())));
    out.put_list<Token>(late_tokens_.first(cache_.late_pins()));
  });
  out.put_section("QUES", [&] { questions_.save(out); });
  out.put_section("SAMP", [&] { sampler_.save(out); });
  SHEARS_ASSERT(!has_prediction() || logits_.is_whole());
  out.put_section("LOGI", [&] { out.put_list<float>(logits()); });
}

uint64_t Sequence::load(StateReader& in, const Kernels& kernels, const Shape& shape,
                        LoadLoss& loss) {
  const size_t vocabulary = shape.vocabulary;
  const SavedCache saved = cache_.load(in, kernels, shape, questions_.has_room(), loss);
  in.begin_section("PINS");
  load_first_tokens(in, saved, vocabulary);
  in.require(load_tokens(in, late_tokens_, vocabulary, "pins") == saved.late_pins, "pins");
  in.begin_section("QUES");
  questions_.load(in);
  in.begin_section("SAMP");
  sampler_.load(in, saved.position, vocabulary);
  in.begin_section("LOGI");
  const size_t logits =
      in.load_list(logits_.values(), "logits", [](float x) { return std::isfinite(x); });
  in.require(logits == 0 || logits == vocabulary, "logits");
  if (in.applies()) {
    logits_.set_whole();
    logits_position_ = logits == 0 ? kNoLogits : saved.position;
  }
  return saved.position;
}

// A state has as many as its own cache could pin, which may be more or fewer than this one can.
void Sequence::load_first_tokens(StateReader& in, const SavedCache& saved, size_t vocabulary) {
  const size_t count = in.get_count(to_size(saved.position), "pins");
  in.require(count >= std::min<uint64_t>(saved.position, saved.asked_pins), "pins");
  for (size_t i = 0; i < count && in.ok(); ++i) {
    const auto token = in.get<Token>();
    in.require(is_within(token, vocabulary), "pins");
    if (in.applies() && i < first_tokens_.size()) first_tokens_[i] = token;
  }
  if (in.applies() && count < known_first_tokens(saved.position)) cache_.limit_first_pins(count);
}

}  // namespace shears
