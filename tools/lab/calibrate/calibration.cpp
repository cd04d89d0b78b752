#include "tools/lab/calibrate/calibration.h"

#include <algorithm>

#include "tools/lab/calibrate/error_meter.h"
#include "tools/lab/calibrate/sensitivity.h"
#include "tools/lab/measure/sample.h"
#include "tools/support/engine/footprint.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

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
  require_further_room(bytes, "calibration");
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

}  // namespace

ProfileData calibrate(const Workbench& bench, size_t longest, size_t max_trials) {
  const size_t shortest = std::min(longest, kShortestHorizon);
  const std::vector<double> sensitivities = measure_sensitivities(bench, shortest, max_trials);

  ProfileData data;
  for (size_t horizon = longest; horizon >= shortest; horizon /= kHorizonRatio) {
    const size_t points = curve_points(horizon);
    std::vector<CacheOptions> caches;
    for (size_t i = 0; i < points; ++i) caches.push_back(exact_slots(kMinBudget << i));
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
  return data;
}

}  // namespace shears
