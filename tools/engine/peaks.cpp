#include "tools/engine/peaks.h"

#include <algorithm>
#include <array>
#include <vector>

#include "runtime/base/team.h"
#include "tools/cli/console.h"
#include "tools/cli/failure.h"
#include "tools/engine/laid_out.h"

namespace shears {
namespace {

constexpr int kPasses = 9;
constexpr size_t kPieceWords = 1 << 14;
constexpr size_t kChurnsForThread = 1024;

template <class Work>
double best_items_per_second(Team& team, size_t items, Work work) {
  double best = 0;
  for (int pass = 0; pass < kPasses; ++pass) {
    const Stopwatch watch;
    team.run([&](Worker& worker) { worker.share(items, work); });
    best = std::max(best, static_cast<double>(items) / watch.seconds());
  }
  return best;
}

}  // namespace

void Peaks::measure(std::span<const std::byte> bytes, const EngineOptions& options) {
  LaidOut<Team> team(options.threads);
  check(team->start());
  const Kernels& kernels = *options.kernels;

  const auto* words = reinterpret_cast<const int32_t*>(bytes.data());
  const double pieces =
      best_items_per_second(*team, bytes.size() / (kPieceWords * sizeof(int32_t)),
                            [&](size_t i) { kernels.sweep(words + i * kPieceWords, kPieceWords); });
  read_bytes = std::max(read_bytes, pieces * kPieceWords * sizeof(int32_t));

  const std::vector<int32_t> ones(kChurnQuads, 0x01010101);
  const double churns =
      best_items_per_second(*team, options.threads * kChurnsForThread, [&](size_t) {
        std::array<int32_t, kPanelRows> sums{};
        kernels.churn(ones.data(), ones.data(), sums.data());
      });
  multiply_adds = std::max(multiply_adds, churns * kPanelRows * kChurnQuads * kQuad);
}

}  // namespace shears
