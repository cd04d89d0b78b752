#include "runtime/text/sampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "runtime/base/limits.h"
#include "runtime/text/random.h"
#include "runtime/text/token_filter.h"

namespace shears {
namespace {

constexpr auto kLikelier = [](const Candidate& a, const Candidate& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
};

// Nearly every block of logits has none that matters, and this test of one compiles to vector code.
bool any_above(const float* block, float threshold) {
  int above = 0;
#pragma GCC unroll 8
  for (size_t i = 0; i < kLogitBlock; ++i) above += block[i] > threshold ? 1 : 0;
  return above > 0;
}

// Moves the `k` likeliest to the front, the least likely of them last.
Candidates select(Candidates candidates, size_t k) {
  if (candidates.size() < k) return candidates;
  std::ranges::nth_element(candidates, candidates.begin() + static_cast<ptrdiff_t>(k - 1),
                           kLikelier);
  return candidates.first(k);
}

// Probabilities before they are normalised: the likeliest candidate weighs 1.
class Weigher {
 public:
  Weigher(Candidates candidates, float temperature)
      : top_(likeliest(candidates).logit), temperature_(temperature) {}

  double of(const Candidate& candidate) const {
    return std::exp((candidate.logit - top_) / temperature_);
  }
  double of(Candidates candidates) const {
    double total = 0;
    for (const Candidate& candidate : candidates) total += of(candidate);
    return total;
  }

 private:
  float top_;
  float temperature_;
};

// The fewest of the likeliest that weigh `wanted`. It sorts only as far as it gets, in batches.
Candidates keep_weight(Candidates candidates, const Weigher& weights, double wanted) {
  constexpr size_t kFirstBatch = 64;
  double weight = 0;
  size_t sorted = 0;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (i == sorted) {
      const Candidates batch = select(candidates.subspan(i), kFirstBatch + 3 * i);
      std::ranges::sort(batch, kLikelier);
      sorted += batch.size();
    }
    weight += weights.of(candidates[i]);
    if (weight >= wanted) return candidates.first(i + 1);
  }
  return candidates;
}

constexpr float kLargest = std::numeric_limits<float>::max();

Status require(bool holds, const char* name, double value, const char* expected) {
  if (holds) return {};
  return fail(Code::bad_argument, "%s is %.7g; it must be %s", name, value, expected);
}

// False for NaN.
bool within(float value, float min, float max) { return value >= min && value <= max; }

size_t history_size(uint64_t tokens) {
  return static_cast<size_t>(std::min<uint64_t>(tokens, limits::kPenaltyWindow));
}

bool penalises(const SamplerOptions& options) {
  return options.repeat_penalty != 1 || options.presence_penalty != 0 ||
         options.frequency_penalty != 0;
}

void penalise(std::span<float> logits, KnownLogits known, std::span<Token> recent,
              const SamplerOptions& options) {
  std::ranges::sort(recent);
  while (!recent.empty()) {
    const Token token = recent.front();
    const size_t count = std::ranges::upper_bound(recent, token) - recent.begin();
    recent = recent.subspan(count);
    if (!known.has(token)) continue;

    float& logit = logits[token];
    if (logit < -kLargest) continue;  // A bias has ruled it out.
    logit = logit > 0 ? logit / options.repeat_penalty : logit * options.repeat_penalty;
    logit -= static_cast<float>(count) * options.frequency_penalty + options.presence_penalty;
    logit = std::fmax(logit, -kLargest);  // It may be the only token that a filter allows.
  }
}

void rule_out(std::span<float> logits, std::span<const Token> tokens) {
  for (const Token token : tokens) {
    if (static_cast<size_t>(token) >= logits.size()) continue;
    logits[token] = -std::numeric_limits<float>::infinity();
  }
}

}  // namespace

Candidates keep_top_k(KnownLogits known, size_t k, Candidates room, const TokenFilter* filter) {
  const std::span<const float> logits = known.values;
  float threshold = -std::numeric_limits<float>::infinity();
  size_t count = 0;
  for (size_t start = 0; start < logits.size(); start += kLogitBlock) {
    if (!known.knows(start / kLogitBlock)) continue;
    const size_t end = std::min(start + kLogitBlock, logits.size());
    if (end - start == kLogitBlock && !any_above(&logits[start], threshold)) continue;
    for (size_t i = start; i < end; ++i) {
      const auto token = static_cast<Token>(i);
      if (logits[i] > threshold && (filter == nullptr || filter->allows(token))) {
        room[count++] = {logits[i], token};
      }
    }
    if (count >= 2 * k) {
      threshold = select(room.first(count), k).back().logit;
      count = k;
    }
  }
  // If all are kept, they are still in the order of their tokens.
  if (k >= logits.size()) return room.first(count);
  const Candidates kept = select(room.first(count), k);
  std::ranges::sort(kept, kLikelier);
  return kept;
}

Candidate likeliest(Candidates candidates) { return std::ranges::min(candidates, kLikelier); }

// Top-p comes first in meaning, so it counts the weight of all. Min-p runs first, since it is cheap
// and leaves little to sort.
Candidates keep_likely(Candidates candidates, float top_p, float min_p) {
  const Weigher weights(candidates, 1);
  const double wanted = top_p < 1 ? top_p * weights.of(candidates) : 0;

  const float min = likeliest(candidates).logit + std::log(min_p);
  const auto unlikely = [&](const Candidate& candidate) { return candidate.logit < min; };
  candidates = {candidates.begin(), std::remove_if(candidates.begin(), candidates.end(), unlikely)};

  return top_p < 1 ? keep_weight(candidates, weights, wanted) : candidates;
}

Token draw(Candidates candidates, float temperature, double uniform) {
  const Weigher weights(candidates, temperature);
  double rest = uniform * weights.of(candidates);
  for (const Candidate& candidate : candidates) {
    rest -= weights.of(candidate);
    if (rest < 0) return candidate.token;
  }
  return likeliest(candidates).token;
}

Status SamplerOptions::validate() const {
  SHEARS_TRY(
      require(within(temperature, 0, kLargest), "the temperature", temperature, "0 or more"));
  SHEARS_TRY(require(top_k >= 0, "top-k", top_k, "0 (off) or more"));
  SHEARS_TRY(require(within(top_p, 0, 1), "top-p", top_p, "from 0 to 1"));
  SHEARS_TRY(require(within(min_p, 0, 1), "min-p", min_p, "from 0 to 1"));
  SHEARS_TRY(require(std::isfinite(repeat_penalty) && repeat_penalty > 0, "the repeat penalty",
                     repeat_penalty, "above 0 (1 is off)"));
  SHEARS_TRY(
      require(std::isfinite(presence_penalty), "the presence penalty", presence_penalty, "finite"));
  SHEARS_TRY(require(std::isfinite(frequency_penalty), "the frequency penalty", frequency_penalty,
                     "finite"));
  if (repeat_last_n < -1 || repeat_last_n > static_cast<int32_t>(limits::kPenaltyWindow)) {
    return fail(Code::bad_argument, "repeat-last-n is %d; it must be from 0 to %zu, or -1 for %zu",
                repeat_last_n, limits::kPenaltyWindow, limits::kPenaltyWindow);
  }
  return {};
}

SamplerScratch::SamplerScratch(Arena& arena, size_t vocabulary)
    : logits(arena.take<float>(vocabulary)),
      candidates(arena.take<Candidate>(vocabulary)),
      recent(arena.take<Token>(limits::kPenaltyWindow)) {}

struct Sampler::State {
  SamplerOptions options;
  Random random;
  uint64_t remembered = 0;
  std::array<Token, limits::kPenaltyWindow> history{};  // A ring.
};

Sampler::Sampler(Arena& arena) : state_(arena.take<State>(1).data()) {}

Status Sampler::reset(const SamplerOptions& options) {
  SHEARS_TRY(options.validate());
  *state_ = {.options = options, .random = Random(options.seed)};
  return {};
}

void Sampler::restart() {
  state_->random = Random(state_->options.seed);
  state_->remembered = 0;
}

Status Sampler::set_options(const SamplerOptions& options) {
  SHEARS_TRY(options.validate());
  state_->options = options;
  state_->random = Random(options.seed);
  return {};
}

const SamplerOptions& Sampler::options() const { return state_->options; }

void Sampler::remember(Token token) {
  state_->history[state_->remembered++ % limits::kPenaltyWindow] = token;
}

Token Sampler::last_token() const {
  return state_->history[(state_->remembered - 1) % limits::kPenaltyWindow];
}

size_t Sampler::top_k(size_t tokens) const {
  const SamplerOptions& options = state_->options;
  return options.temperature == 0 ? 1 : options.top_k == 0 ? tokens : options.top_k;
}

Candidates Sampler::candidates(KnownLogits logits, const Draw& draw) const {
  return keep_top_k(adjust(logits.first(draw.tokens), draw), top_k(draw.tokens),
                    draw.scratch.candidates, draw.filter);
}

// Unknown logits that min-p would drop can still add to the weight that top-p takes its share of.
// That matters only if it could move the cut.
bool Sampler::is_settled(Candidates candidates, size_t k, float ceiling) const {
  constexpr double kRounding = 1e-6;
  const SamplerOptions& options = state_->options;
  if (candidates.size() == k && ceiling < candidates.back().logit) return true;
  if (candidates.empty() || options.temperature == 0) return false;
  const float min = candidates.front().logit + std::log(options.min_p);
  if (!(ceiling < min)) return false;
  if (options.top_p >= 1 || std::isinf(min)) return true;

  const Weigher weights(candidates, 1);
  const double known = weights.of(candidates);
  const double unknown = static_cast<double>(k) * weights.of(Candidate{ceiling, kNoToken});
  double weight = 0;
  for (size_t i = 1; i < candidates.size() && candidates[i].logit >= min; ++i) {
    weight += weights.of(candidates[i - 1]);
    if (weight < options.top_p * known * (1 - kRounding)) continue;
    return weight > options.top_p * (known + unknown) * (1 + kRounding);
  }
  return true;
}

Token Sampler::sample(KnownLogits logits, const Draw& draw) {
  const SamplerOptions& options = state_->options;
  const Candidates top = candidates(logits, draw);
  if (top.empty()) return draw.filter == nullptr ? 0 : kNoToken;
  const Candidate best = likeliest(top);
  if (options.temperature == 0 || std::isinf(best.logit)) return best.token;
  return shears::draw(keep_likely(top, options.top_p, options.min_p), options.temperature,
                      state_->random.uniform());
}

void Sampler::save(StateWriter& out) const {
  const SamplerOptions& options = state_->options;
  for (const float value :
       {options.temperature, options.top_p, options.min_p, options.repeat_penalty,
        options.presence_penalty, options.frequency_penalty}) {
    out.put<float>(value);
  }
  out.put<int32_t>(options.top_k);
  out.put<int32_t>(options.repeat_last_n);
  out.put<uint8_t>(options.ignore_eos ? 1 : 0);
  out.put<uint64_t>(options.seed);
  out.put<uint64_t>(state_->random.state());
  out.put_list<Token>(std::span(state_->history).first(history_size(state_->remembered)));
}

void Sampler::load(StateReader& in, uint64_t position, size_t vocabulary) {
  SamplerOptions options;
  for (float* value :
       {&options.temperature, &options.top_p, &options.min_p, &options.repeat_penalty,
        &options.presence_penalty, &options.frequency_penalty}) {
    *value = in.get<float>();
  }
  options.top_k = in.get<int32_t>();
  options.repeat_last_n = in.get<int32_t>();
  options.ignore_eos = in.get_up_to<uint8_t>(1, "sampler") != 0;
  options.seed = in.get<uint64_t>();
  const Random random(in.get<uint64_t>());
  const size_t size = load_tokens(in, state_->history, vocabulary, "sampler");
  in.require(options.validate().ok() && size == history_size(position), "sampler");
  if (!in.applies()) return;
  state_->options = options;
  state_->random = random;
  state_->remembered = position;
}

// The logits are copied only if an option changes them.
KnownLogits Sampler::adjust(KnownLogits logits, const Draw& draw) const {
  const SamplerOptions& options = state_->options;
  if (!penalises(options) && !options.ignore_eos && draw.biases.empty()) return logits;
  const std::span<float> adjusted = draw.scratch.logits.first(logits.values.size());
  for (size_t start = 0; start < adjusted.size(); start += kLogitBlock) {
    if (!logits.knows(start / kLogitBlock)) continue;
    std::copy_n(&logits.values[start], std::min(kLogitBlock, adjusted.size() - start),
                &adjusted[start]);
  }
  for (const auto [token, bias] : draw.biases) {
    if (logits.has(token)) adjusted[token] += bias;
  }
  penalise(adjusted, logits, penalised(draw.scratch), options);
  if (options.ignore_eos) rule_out(adjusted, draw.end_tokens);
  return {adjusted, logits.blocks};
}

std::span<Token> Sampler::penalised(SamplerScratch& scratch) const {
  if (!penalises(state_->options)) return {};
  const std::span<Token> out = scratch.recent;
  const int32_t last_n = state_->options.repeat_last_n;
  const uint64_t window = last_n < 0 ? limits::kPenaltyWindow : last_n;
  const auto count = static_cast<size_t>(std::min(window, state_->remembered));
  for (size_t i = 0; i < count; ++i) {
    out[i] = state_->history[(state_->remembered - 1 - i) % limits::kPenaltyWindow];
  }
  return out.first(count);
}

}  // namespace shears
