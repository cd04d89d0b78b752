// Later layers may magnify the rounding of a value far beyond its size in the residual stream,
// which is all that a head's error sees. So this is measured on the model's predictions, with a
// real pool.
#include "tools/lab/calibrate/value_bits.h"

#include <algorithm>

#include "tools/lab/measure/loaded_engine.h"
#include "tools/lab/measure/prediction.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

constexpr size_t kLayerGroups = 3;
constexpr size_t kTokensPerSlot = 3;
constexpr size_t kMinTrialSlots = 80;  // A smaller cache may have no pool.

// Fewer bits leave room for more slots, so in most models they lower the loss. These are
// well above its noise. Each further bit removes three quarters of the loss.
constexpr double kLossesForBits[] = {0.002, 0.008};

// Calls `use(prediction)` for each token of a text's second half.
template <class Use>
void predict_second_half(Engine& engine, std::span<const Token> text, Use use) {
  for_each_chunk(engine, text, text.size() / 2, [&](Run run, bool scored) {
    if (scored) run.logits = Logits::all;
    check(engine.forward({&run, 1}));
    for (size_t row = 0; scored && row < run.tokens.size(); ++row)
      use(Prediction(engine.logits(row)));
  });
}

}  // namespace

ErrorTable fit_value_bits(const Workbench& bench, ProfileData data, size_t length) {
  const size_t layers = bench.shape.cached_layers();
  const size_t groups = std::min(kLayerGroups, layers);
  const auto bits_by_group = [&](auto bits_of) {
    ErrorTable table;
    for (size_t head = 0; head < bench.heads(); ++head) {
      table.push_back({static_cast<float>(bits_of(head / bench.shape.kv_heads * groups / layers))});
    }
    return table;
  };

  // The loss comes from few tokens, and some texts have none of them, so the worst text counts.
  std::vector<double> worst(groups);
  Progress progress;
  size_t done = 0;
  for (const Text& whole : bench.texts) {
    const auto text = std::span(whole).first(length);
    std::vector<Reference> references;
    predict_second_half(bench.engine, text,
                        [&](const Prediction& made) { references.emplace_back(made); });
    // With the fewest bits in that group, and the most in all others.
    const auto loss_with = [&](size_t coarsest) {
      constexpr int kAllBits = kMaxCodeBits;
      data.value_bits =
          bits_by_group([&](size_t group) { return group == coarsest ? -kAllBits : kAllBits; });
      const std::vector<std::byte> file = profile_file(bench.model, data);
      EngineOptions options = bench.options;
      options.all_logits = true;
      options.cache = {.budget = std::max(length / kTokensPerSlot, kMinTrialSlots), .pooled = true};
      options.cache.profile =
          unwrap(Profile::parse(file, bench.model), "the model's weights may be damaged");
      double sum = 0;
      auto reference = references.begin();
      predict_second_half(*LoadedEngine(bench.model, options), text, [&](const Prediction& made) {
        sum += (reference++)->divergence_to(made);
      });
      progress.show(++done, (groups + 1) * bench.texts.size(), "the bits that values need");
      return sum / static_cast<double>(references.size());
    };
    const double with_none = loss_with(groups);
    for (size_t group = 0; group < groups; ++group) {
      worst[group] = std::max(worst[group], loss_with(group) - with_none);
    }
  }

  if (std::ranges::max(worst) < kLossesForBits[0]) return {};
  return bits_by_group([&](size_t group) {
    return std::ranges::count_if(kLossesForBits, [&](double min) { return worst[group] >= min; });
  });
}

}  // namespace shears
