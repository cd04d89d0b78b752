#include "tools/lab/measure/peaks.h"

#include <algorithm>
#include <array>
#include <vector>

#include "runtime/base/team.h"
#include "tools/lab/measure/laid_out.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

constexpr int kPasses = 9;
constexpr size_t kPieceWords = 1 << 14;
constexpr size_t kPeakCallsPerThread = 512;

template <class Work>
double best_items_per_second(size_t threads, size_t items, Work work) {
  LaidOut<Team> team(threads);
  check(team->start());
  double best = 0;
  for (int pass = 0; pass < kPasses; ++pass) {
    const Stopwatch watch;
    team->run([&](Worker& worker) { worker.share(items, work); });
    best = std::max(best, static_cast<double>(items) / watch.seconds());
    throw_if_interrupted();
  }
  return best;
}

}  // namespace

double peak_read_bytes(std::span<const std::byte> bytes, const EngineOptions& options) {
  constexpr size_t kPieceBytes = kPieceWords * sizeof(int32_t);
  const auto* words = reinterpret_cast<const int32_t*>(bytes.data());
  const auto read = [&](size_t i) {
    options.kernels->peak_read(words + i * kPieceWords, kPieceWords);
  };
  return kPieceBytes * best_items_per_second(options.threads, bytes.size() / kPieceBytes, read);
}

double peak_multiply_adds(const EngineOptions& options) {
  const std::vector<int32_t> ones(kPeakQuads, 0x01010101);
  const auto peak_macs = [&](size_t) {
    std::array<int32_t, kPanelRows> sums{};
    options.kernels->peak_macs(ones.data(), ones.data(), sums.data());
  };
  return kPanelRows * kPeakQuads * kQuad *
         best_items_per_second(options.threads, options.threads * kPeakCallsPerThread, peak_macs);
}

}  // namespace shears
