#include "runtime/text/sampler.h"
#include "tests/runtime/text/text_model.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <vector>

#include "runtime/base/limits.h"
#include "runtime/text/random.h"
#include "tests/support/mentions.h"
#include "tools/lab/measure/laid_out.h"

namespace shears {
namespace {

using Scores = std::vector<float>;

constexpr SamplerOptions kUnfiltered = {.temperature = 1, .top_k = 0, .top_p = 1, .min_p = 0};

struct Sampling {
  explicit Sampling(const SamplerOptions& options, const Tokens& history = {}) {
    fill_spans(sampler.bytes(), std::byte{0xa5});
    REQUIRE(sampler->reset(options).ok());
    for (const Token token : history) sampler->remember(token);
  }

  Token sample(const Scores& logits, const Tokens& ends = {}) {
    return sampler->sample({logits}, {logits.size(), ends, *scratch});
  }
  Tokens draw(const Scores& logits, size_t count) {
    Tokens tokens(count);
    std::ranges::generate(tokens, [&] { return sample(logits); });
    return tokens;
  }

  LaidOut<Sampler> sampler;
  LaidOut<SamplerScratch> scratch{size_t{1000}};
};

// In steps of 1/8, so that there are ties.
Scores random_logits(Random& random, size_t size) {
  Scores logits(size);
  std::ranges::generate(logits, [&] { return static_cast<float>(random.next() % 64) / 8; });
  return logits;
}

// Top-k, top-p and min-p, one after the other, on a full sort.
std::set<Token> filter_plainly(const Scores& logits, size_t k, float top_p, float min_p) {
  Tokens order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Token token) { return std::pair(-logits[token], token); });
  order.resize(std::min(k, order.size()));

  const auto weight = [&](Token token) -> double {
    return std::exp(logits[token] - logits[order[0]]);
  };
  double total = 0;
  for (const Token token : order) total += weight(token);
  std::set<Token> kept;
  double sum = 0;
  for (const Token token : order) {
    if (weight(token) >= min_p) kept.insert(token);
    sum += weight(token);
    if (sum >= top_p * total) break;
  }
  return kept;
}

TEST_CASE("the filters keep what a full sort keeps") {
  Random random(1);
  for (const size_t size : {1, 2, 63, 64, 65, 1000}) {
    const Scores logits = random_logits(random, size);
    std::vector<Candidate> room(size);
    for (const size_t k : {1, 3, 40, 600, 1000, 5000}) {
      for (const float top_p : {0.0F, 0.4F, 0.99F, 1.0F}) {
        for (const float min_p : {0.0F, 0.05F, 1.0F}) {
          INFO("size ", size, ", k ", k, ", top-p ", top_p, ", min-p ", min_p);
          std::set<Token> kept;
          for (const Candidate& c : keep_likely(keep_top_k({logits}, k, room), top_p, min_p)) {
            kept.insert(c.token);
          }
          CHECK(kept == filter_plainly(logits, k, top_p, min_p));
        }
      }
    }
  }
}

TEST_CASE("a draw that is settled without some logits gives the token that all would") {
  constexpr size_t kBlocks = 24;
  Random random(1);
  size_t settled_early = 0;  // With unknown logits among the top k.
  for (uint64_t trial = 0; trial < 1500; ++trial) {
    const SamplerOptions options{.temperature = 5,
                                 .top_k = trial % 3 == 0 ? 5 : 40,
                                 .top_p = trial % 7 == 0 ? 1 : 0.8F,
                                 .seed = trial};
    const auto ceiling = static_cast<float>(random.next() % 40) / 8;
    Scores logits = random_logits(random, kBlocks * kLogitBlock);
    for (size_t i = 0; i < logits.size(); ++i) {
      if (i >= kLogitBlock) logits[i] = std::min(logits[i], ceiling);
    }
    const std::array<bool, kBlocks> first_block{true};
    const KnownLogits known{logits, first_block};
    Sampling sampling(options);
    const Draw under{logits.size(), {}, *sampling.scratch};
    const Candidates found = sampling.sampler->candidates(known, under);
    if (!sampling.sampler->is_settled(found, options.top_k, ceiling)) continue;
    settled_early += found.back().logit < ceiling ? 1 : 0;
    REQUIRE(sampling.sampler->sample(known, under) == Sampling(options).sample(logits));
  }
  CHECK(settled_early > 200);
}

TEST_CASE("the temperature shapes the odds of what the filters left") {
  const Scores logits = {std::log(0.2F), std::log(0.1F), std::log(0.7F)};
  const auto check_shares = [&](const SamplerOptions& options, const std::vector<double>& shares) {
    const Tokens tokens = Sampling(options).draw(logits, 20'000);
    for (Token token = 0; token < 3; ++token) {
      const double share = static_cast<double>(std::ranges::count(tokens, token)) / 20'000;
      CHECK(std::abs(share - shares[token]) < 0.01);
    }
  };
  check_shares(kUnfiltered, {0.2, 0.1, 0.7});
  check_shares({.temperature = 0.5F, .top_p = 0.8F}, {4.0 / 53, 0, 49.0 / 53});
  check_shares({.temperature = 1e9F, .top_k = 2}, {0.5, 0, 0.5});
  check_shares({.temperature = 1e-40F}, {0, 0, 1});
  check_shares({.temperature = 0}, {0, 0, 1});
}

TEST_CASE("penalties lower the tokens in the window") {
  const auto choice = [](SamplerOptions options, const Tokens& history, const Scores& logits) {
    options.temperature = 0;
    return Sampling(options, history).sample(logits);
  };
  CHECK(choice({.repeat_penalty = 2}, {0, 0}, {4, 1.9F}) == 0);
  CHECK(choice({.repeat_penalty = 2}, {0, 0}, {4, 2.1F}) == 1);
  CHECK(choice({.repeat_penalty = 2}, {0}, {-1, -1.9F}) == 1);
  CHECK(choice({.presence_penalty = 1}, {0, 0, 0}, {4, 2.9F}) == 0);
  CHECK(choice({.presence_penalty = 1}, {0}, {4, 3.1F}) == 1);
  CHECK(choice({.frequency_penalty = 1}, {0, 2, 0}, {4, 1.9F, 0}) == 0);
  CHECK(choice({.frequency_penalty = 1}, {0, 2, 0}, {4, 2.1F, 0}) == 1);

  // The others are not in the vocabulary.
  Tokens history(limits::kPenaltyWindow + 7, 99);
  history[7] = 0;
  CHECK(choice({.presence_penalty = 2, .repeat_last_n = -1}, history, {1, 0}) == 1);
  CHECK(choice({.presence_penalty = 2, .repeat_last_n = 1023}, history, {1, 0}) == 0);
  CHECK(choice({.presence_penalty = 2, .repeat_last_n = 0}, {0}, {1, 0}) == 0);
}

TEST_CASE("ignore_eos rules out every end token") {
  const Scores logits = {50, 0, INFINITY};
  CHECK(Sampling({.ignore_eos = true}).sample(logits, {0, 2}) == 1);
  CHECK(Sampling({}).sample(logits, {0, 2}) == 2);
}

TEST_CASE("logits that are not finite still give a valid index") {
  for (const SamplerOptions& options : {SamplerOptions{}, kUnfiltered, {.temperature = 0}}) {
    Sampling sampling(options);
    CHECK(sampling.sample(Scores(100, NAN)) == 0);
    CHECK(sampling.sample(Scores(100, -INFINITY)) == 0);
    CHECK(sampling.sample({NAN, -INFINITY, -5, NAN}) == 2);
    CHECK(sampling.sample({NAN, 9, INFINITY, INFINITY}) == 2);
    CHECK(sampling.sample({-3e38F, 3e38F}) == 1);
  }
}

TEST_CASE("a seed, or a copy of the sampler's bytes, repeats the draws") {
  Random random(2);
  const Scores logits = random_logits(random, 500);
  const SamplerOptions options = {.presence_penalty = 1, .seed = 7};
  CHECK(Sampling(options).draw(logits, 30) == Sampling(options).draw(logits, 30));
  CHECK(Sampling(options).draw(logits, 30) != Sampling({.seed = 8}).draw(logits, 30));

  Sampling original(options);
  for (const Token token : original.draw(logits, 10)) original.sampler->remember(token);
  Sampling copy(kUnfiltered);
  copy_spans(original.sampler.bytes(), copy.sampler.bytes());
  CHECK(copy.draw(logits, 30) == original.draw(logits, 30));
}

TEST_CASE("a bad option is refused by name and changes nothing") {
  Sampling sampling({.temperature = 0});
  const auto refusal = [&](const SamplerOptions& options) -> std::string {
    return sampling.sampler->reset(options).message();
  };
  check_mentions(refusal({.temperature = -1}), "temperature is -1");
  check_mentions(refusal({.temperature = NAN}), "temperature is nan");
  check_mentions(refusal({.top_k = -2}), "top-k is -2");
  check_mentions(refusal({.top_p = 1.5F}), "top-p is 1.5; it must be from 0 to 1");
  check_mentions(refusal({.min_p = -0.1F}), "min-p is -0.1");
  check_mentions(refusal({.repeat_penalty = 0}), "repeat penalty is 0");
  check_mentions(refusal({.presence_penalty = INFINITY}), "presence penalty is inf");
  check_mentions(refusal({.frequency_penalty = NAN}), "frequency penalty is nan");
  check_mentions(refusal({.repeat_last_n = 1025}), "repeat-last-n is 1025");
  check_mentions(refusal({.repeat_last_n = -2}), "repeat-last-n is -2");
  CHECK(sampling.draw({1, 1.01F}, 20) == Tokens(20, 1));
}

}  // namespace
}  // namespace shears
