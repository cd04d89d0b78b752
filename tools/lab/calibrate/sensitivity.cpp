#include "tools/lab/calibrate/sensitivity.h"

#include <algorithm>
#include <numeric>

#include "tools/lab/calibrate/error_meter.h"
#include "tools/lab/measure/prediction.h"
#include "tools/lab/measure/sample.h"
#include "tools/support/engine/footprint.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

// Adjacent KV heads of one layer.
struct Heads {
  size_t layer;
  size_t first;
  size_t count;
};

struct Trial {
  Heads heads;
  double divergence = 0;
  double error = 0;
};

// Has the engine go on with a shadow's outputs for some heads, in place of its own.
class Disturber final : public Probe {
 public:
  Disturber(const Workbench& bench, const CacheOptions& cache)
      : bench_(bench), shadow_(bench.shape, with_cache(bench.options, cache)) {}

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
  static EngineOptions with_cache(EngineOptions options, const CacheOptions& cache) {
    options.cache = cache;
    return options;
  }

  void look(Worker& worker, const LayerInput& input) override {
    if (input.layer == 0 || input.layer == heads_.layer) shadow_.attend(worker, input);
  }

  void look_after(Worker& worker, const LayerInput& input) override {
    if (input.layer != heads_.layer) return;
    const size_t size = bench_.shape.group() * bench_.shape.head_size;
    worker.share(input.rows, [&](size_t row) {
      std::copy_n(shadow_.output()[row] + heads_.first * size, heads_.count * size,
                  input.projections.queries[row] + heads_.first * size);
    });
  }

  const Workbench& bench_;
  Shadow shadow_;
  Heads heads_{};
};

std::vector<Trial> list_trials(const Shape& shape, size_t max) {
  const size_t together = divide_up(shape.kv_heads, std::max<size_t>(max / shape.layers, 1));
  std::vector<Trial> trials;
  for (size_t layer = 0; layer < shape.layers; ++layer) {
    for (size_t first = 0; first < shape.kv_heads; first += together) {
      trials.push_back({{layer, first, std::min(together, shape.kv_heads - first)}});
    }
  }
  return trials;
}

// Quantized weights round their activations, so any change at all draws that rounding anew and
// costs some KL. To keep this out of the trials, the truth has a draw of its own, by a trifling
// change to the first layer. Returns the KL that is then there with nothing disturbed.
double run_trials(const Workbench& bench, std::span<const Token> text, std::span<Trial> trials,
                  const std::function<void()>& on_trial) {
  CacheOptions trifle = full_cache(text.size());
  trifle.value_type = SlotType::q8;
  require_further_room(uint64_t{text.size()} * bench.shape.vocabulary * sizeof(float),
                       "calibration");
  std::vector<Truth> truths;
  Disturber(bench, trifle).read(text, {0, 0, bench.shape.kv_heads}, [&](const Prediction& truth) {
    truths.emplace_back(truth);
  });

  Disturber starver(bench, exact_slots(kMinBudget));
  const auto divergence = [&](const Heads& heads) {
    double sum = 0;
    auto truth = truths.begin();
    starver.read(text, heads,
                 [&](const Prediction& made) { sum += (truth++)->divergence_to(made); });
    return sum / static_cast<double>(truths.size() * bench.texts.size());
  };
  const double noise = divergence({});
  for (Trial& trial : trials) {
    trial.divergence += divergence(trial.heads) - noise;
    on_trial();
  }
  return noise;
}

// A ratio of two small measurements is unsteady, so each is drawn toward the ratio of the sums.
std::vector<double> steady_ratios(std::span<const Trial> trials, double noise) {
  constexpr double kPull = 0.15;       // Of a mean trial.
  constexpr double kNoisePull = 0.25;  // Of the noise.
  constexpr double kNothing = 1e-12;
  double divergence = kNothing;
  double error = kNothing;
  for (const Trial& trial : trials) {
    divergence += std::max(trial.divergence, 0.0);
    error += trial.error;
  }
  const double pull =
      kPull * divergence / static_cast<double>(trials.size()) + kNoisePull * std::max(noise, 0.0);
  std::vector<double> ratios;
  for (const Trial& trial : trials) {
    ratios.insert(
        ratios.end(), trial.heads.count,
        (std::max(trial.divergence, 0.0) + pull) / (trial.error + pull * error / divergence));
  }
  return ratios;
}

}  // namespace

std::vector<double> measure_sensitivities(const Workbench& bench, size_t length,
                                          size_t max_trials) {
  std::vector<Trial> trials = list_trials(bench.shape, max_trials);
  const CacheOptions starved = exact_slots(kMinBudget);
  ErrorMeter meter(bench.shape, bench.metric, bench.options, {&starved, 1});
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
  for (Trial& trial : trials) {
    const auto [layer, first, count] = trial.heads;
    for (size_t head = first; head < first + count; ++head) {
      trial.error += meter.error(0, layer * bench.shape.kv_heads + head);
    }
  }
  return steady_ratios(trials, noise);
}

}  // namespace shears
