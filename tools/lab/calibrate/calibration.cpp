#include "tools/lab/calibrate/calibration.h"

#include <algorithm>
#include <deque>
#include <random>

#include "tools/lab/calibrate/retention.h"
#include "tools/lab/calibrate/value_bits.h"
#include "tools/lab/measure/loaded_engine.h"
#include "tools/lab/measure/prediction.h"
#include "tools/lab/measure/sample.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

// Adjacent KV heads of one layer.
struct Heads {
  size_t layer;
  size_t first;
  size_t count;
};

struct HeadTrial {
  Heads heads;
  double divergence = 0;
  double error = 0;
};

// Has the engine go on with a shadow's outputs for some heads, in place of its own.
class ActivationPatcher final : public Probe {
 public:
  ActivationPatcher(const Workbench& bench, const CacheOptions& cache)
      : bench_(bench), shadow_(bench.shape, bench.options, cache) {}

  // Calls `use(prediction)` for each token after the first quarter.
  template <class Use>
  void read(std::span<const Token> text, const Heads& heads, Use use) {
    heads_ = heads;
    shadow_.cache().clear();
    for_each_chunk(bench_.engine, text, text.size() / 4, [&](Run run, bool scored) {
      if (scored) run.logits = Logits::all;
      check(bench_.engine.forward({&run, 1}, this));
      shadow_.cache().advance(run.tokens.size());
      for (size_t row = 0; scored && row < run.tokens.size(); ++row) {
        use(Prediction(bench_.engine.logits(row)));
      }
    });
  }

 private:
  void look(Worker& worker, const LayerInput& input) override {
    if (input.layer == bench_.shape.layer_of(0) || input.layer == heads_.layer)
      shadow_.attend(worker, input);
  }

  void look_after(Worker& worker, const LayerInput& input) override {
    if (input.layer != heads_.layer) return;
    const size_t size = bench_.shape.group() * bench_.shape.layer(input.layer).head_size;
    worker.share(input.rows, [&](size_t row) {
      std::copy_n(shadow_.output()[row] + heads_.first * size, heads_.count * size,
                  input.projections.attention_output[row] + heads_.first * size);
    });
  }

  const Workbench& bench_;
  Shadow shadow_;
  Heads heads_{};
};

std::vector<HeadTrial> list_trials(const Shape& shape, size_t max) {
  const size_t together =
      divide_up(shape.kv_heads, std::max<size_t>(max / shape.cached_layers(), 1));
  std::vector<HeadTrial> trials;
  for (size_t layer = 0; layer < shape.layers; ++layer) {
    for (size_t first = 0; first < shape.layer(layer).own_kv_heads(); first += together) {
      trials.push_back({{layer, first, std::min(together, shape.kv_heads - first)}});
    }
  }
  return trials;
}

// Quantized weights round their activations, so any change at all draws that rounding anew and
// costs some KL. To keep this out of the trials, the reference has a draw of its own, by a trifling
// change to the first layer. Returns the KL that is then there with nothing disturbed.
double run_trials(const Workbench& bench, std::span<const Token> text, std::span<HeadTrial> trials,
                  const std::function<void()>& on_trial) {
  CacheOptions dithered = full_cache(text.size());
  dithered.value_type = SlotType::q8;
  require_further_room(
      bench.options, uint64_t{text.size()} * bench.shape.vocabulary * sizeof(float), "calibration");
  std::vector<Reference> references;
  ActivationPatcher(bench, dithered)
      .read(text, {bench.shape.layer_of(0), 0, bench.shape.kv_heads},
            [&](const Prediction& reference) { references.emplace_back(reference); });

  ActivationPatcher ablation(bench, exact_slots(kMinBudget));
  const auto divergence = [&](const Heads& heads) {
    double sum = 0;
    auto reference = references.begin();
    ablation.read(text, heads,
                  [&](const Prediction& made) { sum += (reference++)->divergence_to(made); });
    return sum / static_cast<double>(references.size() * bench.texts.size());
  };
  const double noise = divergence({});
  for (HeadTrial& trial : trials) {
    trial.divergence += divergence(trial.heads) - noise;
    on_trial();
  }
  return noise;
}

// A ratio of two small measurements is unsteady, so each is drawn toward the ratio of the sums.
std::vector<double> shrunk_ratios(std::span<const HeadTrial> trials, double noise) {
  constexpr double kPull = 0.15;       // Of a mean trial.
  constexpr double kNoisePull = 0.25;  // Of the noise.
  constexpr double kNothing = 1e-12;
  double divergence = kNothing;
  double error = kNothing;
  for (const HeadTrial& trial : trials) {
    divergence += std::max(trial.divergence, 0.0);
    error += trial.error;
  }
  const double pull =
      kPull * divergence / static_cast<double>(trials.size()) + kNoisePull * std::max(noise, 0.0);
  std::vector<double> ratios;
  for (const HeadTrial& trial : trials) {
    ratios.insert(
        ratios.end(), trial.heads.count,
        (std::max(trial.divergence, 0.0) + pull) / (trial.error + pull * error / divergence));
  }
  return ratios;
}

// Heads differ a hundredfold in how much the model's predictions feel their errors.
// For each KV head of each layer, the KL that one unit of its ErrorMeter error causes. A trial
// gives one head the least budget, and reads the first `length` tokens of each text. If there are
// more heads than `max_trials`, neighbours in a layer share one.
std::vector<double> measure_sensitivities(const Workbench& bench, size_t length,
                                          size_t max_trials) {
  std::vector<HeadTrial> trials = list_trials(bench.shape, max_trials);
  const CacheOptions min_cache = exact_slots(kMinBudget);
  ErrorMeter meter(bench.shape, bench.metric, bench.options, {&min_cache, 1});
  Progress progress;
  size_t done = 0;
  double noise = 0;
  for (const Text& whole : bench.texts) {
    const auto text = std::span(whole).first(length);
    meter.read(bench.engine, text, length / 4, [](size_t) {});
    noise += run_trials(bench, text, trials, [&] {
      progress.show(++done, trials.size() * bench.texts.size(), "how much each head matters");
    });
  }
  for (HeadTrial& trial : trials) {
    const auto [layer, first, count] = trial.heads;
    for (size_t head = first; head < first + count; ++head) {
      trial.error += meter.error(0, bench.shape.layer(layer).first_kv_head + head);
    }
  }
  return shrunk_ratios(trials, noise);
}

// A trial reads this many tokens in all, but from half of the shortest horizon to all of it in each
// text.
constexpr size_t kTrialTokens = 1024;

constexpr size_t kHorizonRatio = 4;
constexpr size_t kShortestHorizon = 512;
constexpr size_t kRoundingHorizon = 2048;

// Rounding errors are independent from one token to the next, so the model feels them less than it
// does as large an error from eviction.
constexpr float kRoundingWeight = 0.2F;

// The KL that each cache costs each head, over the second half of pieces of `length` tokens.
ErrorTable measure(const Workbench& bench, std::span<const CacheOptions> caches, size_t length,
                   size_t longest, std::span<const double> sensitivities) {
  uint64_t bytes = 0;
  for (const CacheOptions& cache : caches)
    bytes += unwrap(Budget::split(bench.shape, cache)).bytes();
  require_further_room(bench.options, bytes, "calibration");
  ErrorMeter meter(bench.shape, bench.metric, bench.options, caches);
  Progress progress;
  size_t done = 0;
  for (const Text& text : bench.texts) {
    for (size_t first = 0; first + length <= longest; first += length) {
      meter.read(bench.engine, std::span(text).subspan(first, length), length / 2,
                 [&](size_t tokens) {
                   progress.show(done += tokens, longest * bench.texts.size(),
                                 "texts of %zu tokens", length);
                 });
    }
  }
  ErrorTable table(bench.heads());
  for (size_t head = 0; head < table.size(); ++head) {
    for (size_t i = 0; i < caches.size(); ++i) {
      table[head].push_back(static_cast<float>(meter.error(i, head) * sensitivities[head]));
    }
  }
  return table;
}

// Enough of a profile for heads of equal size to rank and summarize as those of a pool do.
class RankingProfile {
 public:
  RankingProfile(const Workbench& bench, ProfileData data) {
    data.curves = {{2 * kMinBudget, ErrorTable(bench.heads(), {0})}};
    data.rounding = ErrorTable(bench.heads(), {0, 0});
    file_ = profile_file(bench.model, data);
    profile_ = unwrap(Profile::parse(file_, bench.model), "the model's weights may be damaged");
  }

  CacheOptions cache(size_t budget) const {
    CacheOptions cache = exact_slots(budget);
    cache.policy = &pooled_policy();
    cache.profile = profile_;
    cache.horizon = budget;  // So that the heads share equally.
    return cache;
  }

 private:
  std::vector<std::byte> file_;
  Profile profile_;
};

// A head's error is nearly a parabola in the weight of its summary, so three weights find the best.
ErrorTable fit_summary_weights(const Workbench& bench, ProfileData data, size_t length,
                               size_t longest) {
  constexpr float kMaxWeight = 4;
  std::deque<RankingProfile> profiles;
  std::vector<CacheOptions> caches;
  for (const float weight : {0.0F, 1.0F, 2.0F}) {
    data.summary = ErrorTable(bench.heads(), {weight});
    profiles.emplace_back(bench, data);
    for (const size_t share : {16, 4}) {
      caches.push_back(profiles.back().cache(std::max(length / share, kMinBudget)));
    }
  }
  ErrorTable weights;
  for (const std::vector<float>& errors :
       measure(bench, caches, length, longest, std::vector<double>(bench.heads(), 1))) {
    const auto at = [&](size_t weight) {
      return errors[2 * weight] / errors[0] + errors[2 * weight + 1] / errors[1];
    };
    const float curvature = at(0) - 2 * at(1) + at(2);
    const float best = curvature > 0   ? 1 + (at(0) - at(2)) / (2 * curvature)
                       : at(2) < at(0) ? kMaxWeight
                                       : 0;
    weights.push_back({std::clamp(best, 0.0F, kMaxWeight)});
  }
  return weights;
}

constexpr std::string_view kOpenings[kOwnTexts] = {
    "Chapter 1\n\nThe letter came on a Tuesday, and",
    "A history of the river and its towns\n\n",
    "# User guide\n\nThis manual explains how to",
    "\"You knew her, then?\" the inspector asked.",
    "import os\nimport sys\n\n\nclass",
    "Abstract\n\nWe report a study of",
    "The council met on Monday to decide whether",
    "When I was twelve my family moved to",
};

}  // namespace

ProfileData calibrate(const Workbench& bench, size_t longest, size_t max_trials) {
  const size_t shortest = std::min(longest, kShortestHorizon);
  const size_t trial_length = std::clamp(kTrialTokens / bench.texts.size(), shortest / 2, shortest);
  const std::vector<double> sensitivities = measure_sensitivities(bench, trial_length, max_trials);

  ProfileData data;
  for (const double sensitivity : sensitivities)
    data.sensitivity.push_back({static_cast<float>(sensitivity)});
  data.retention = learn_retention(bench, longest);

  data.summary = fit_summary_weights(bench, data, std::min(longest, kRoundingHorizon), longest);

  const RankingProfile ranking(bench, data);
  for (size_t horizon = longest; horizon >= shortest; horizon /= kHorizonRatio) {
    const size_t points = curve_points(horizon);
    std::vector<CacheOptions> caches;
    for (size_t i = 0; i < points; ++i) caches.push_back(ranking.cache(kMinBudget << i));
    const bool with_rounding = data.rounding.empty() && horizon <= kRoundingHorizon;
    if (with_rounding) {
      caches.emplace_back(full_cache(horizon)).key_type = SlotType::q4;
      caches.emplace_back(full_cache(horizon)).value_type = SlotType::q4;
    }

    data.curves[horizon] = measure(bench, caches, horizon, longest, sensitivities);
    if (!with_rounding) continue;
    for (std::vector<float>& row : data.curves[horizon]) {
      data.rounding.push_back({kRoundingWeight * row[points], kRoundingWeight * row[points + 1]});
      row.resize(points);
    }
  }
  data.value_bits = fit_value_bits(bench, data, std::min(longest, kTrialTokens));
  return data;
}

void add_quotations(std::span<Token> text) {
  std::minstd_rand random;
  for (size_t end = kQuotationPeriod; end <= text.size(); end += kQuotationPeriod) {
    const size_t place = end - kQuotationTokens;
    const size_t source = random() % (place - kQuotationTokens);
    std::ranges::copy(text.subspan(source, kQuotationTokens), &text[place]);
  }
}

std::vector<Token> write_own_text(Engine& engine, size_t tokens) {
  const std::span<Sequence> conversations = engine.sequences().first(kOwnTexts);
  const size_t length = divide_up(tokens, kOwnTexts);
  std::vector<std::vector<Token>> texts(kOwnTexts);
  for (size_t i = 0; i < kOwnTexts; ++i) {
    if (engine.tokenizer().leading_bos() != kNoToken) {
      texts[i].push_back(engine.tokenizer().leading_bos());
    }
    engine.encoder().encode({{kOpenings[i], Controls::as_text}},
                            [&](Token token) { texts[i].push_back(token); });
    // Sampled freely, since a small model that keeps to its likeliest words soon repeats itself.
    check(conversations[i].sampler().reset(
        {.temperature = 1, .top_k = 200, .top_p = 1, .min_p = 0, .ignore_eos = true, .seed = i}));
    check(engine.feed(conversations[i], texts[i]));
  }

  Progress progress;
  std::vector<Run> runs(kOwnTexts);
  for (size_t written = 0; written < length; ++written) {
    for (size_t i = 0; i < kOwnTexts; ++i) {
      runs[i] = {&conversations[i],
                 {&texts[i].emplace_back(unwrap(engine.sample(conversations[i]))), 1}};
    }
    check(engine.forward(runs));
    progress.show(written, length, "writing a text to calibrate on");
    throw_if_interrupted();
  }

  std::vector<Token> joined;
  for (const std::vector<Token>& text : texts) {
    joined.insert(joined.end(), text.begin(), text.end());
  }
  joined.resize(tokens);
  add_quotations(joined);
  return joined;
}

}  // namespace shears
