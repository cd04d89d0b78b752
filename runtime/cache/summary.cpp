#include "runtime/cache/summary.h"

#include <algorithm>
#include <cmath>

#include "runtime/cache/coder.h"
#include "runtime/cache/record.h"

namespace shears {
namespace {

// The evicted tokens over which a summary is averaged.
constexpr size_t kSummarized = 512;

bool is_empty(std::span<const Bfloat> summary) {
  return std::ranges::all_of(summary, [](Bfloat mean) { return mean == Bfloat{}; });
}

}  // namespace

void Victims::take(Bank& bank, size_t slot) {
  if (bank.has_guesses()) {
    std::array<float, limits::kHeadSize> value;
    if (bank.is_coarse()) {
      bank.coded_values().read(slot, value.data());
      const Codebook codebook(bank.codebook());
      for (size_t i = 0; i < bank.head_size(); ++i) value[i] += to_float(codebook.value_means[i]);
    } else {
      read_value(bank, slot, value.data());
    }
    const float weight = to_float(bank.guesses()[slot]);
    for (size_t i = 0; i < bank.head_size(); ++i) sum_[i] += weight * value[i];
    weights_ += weight;
    ++count_;
  }
  bank.release(slot);
}

Victims::~Victims() {
  if (count_ == 0) return;
  const std::span<Bfloat> summary = head_.precise.summary();
  const uint64_t evicted = std::min<uint64_t>(position_ - head_.live_slots(), kSummarized);
  const float rate = is_empty(summary)
                         ? 1
                         : std::min(static_cast<float>(count_) / static_cast<float>(evicted), 1.0F);
  for (size_t i = 0; i < summary.size(); ++i) {
    const float mean = to_float(summary[i]);
    summary[i] = to_bfloat(mean + (sum_[i] / weights_ - mean) * rate);
  }
}

// Attention that went to a few weak slots says nothing of other tokens, so only the part that was
// spread counts. Attention falls about as 1 / distance, which adds up to a logarithm.
float missing_attention(Moments weak, uint64_t tokens, size_t live) {
  constexpr float kPeakWeight = 1.7F;  // Attention to three slots alone then has no spread.
  constexpr float kWeight = 1.7F;
  const float spread = weak.sum - kPeakWeight * std::sqrt(weak.squares);
  if (tokens <= live || !(spread > 0)) return 0;
  return kWeight * spread * std::log(static_cast<float>(tokens) / static_cast<float>(live));
}

void add_summary(const Bank& precise, float missing, float* output) {
  const std::span<const Bfloat> summary = precise.summary();
  if (missing == 0 || is_empty(summary)) return;
  const float share = missing / (1 + missing);
  for (size_t first = 0; first < summary.size(); first += kTileSlots) {
    for (size_t i = first; i < first + kTileSlots; ++i) {
      output[i] += (to_float(summary[i]) - output[i]) * share;
    }
  }
}

}  // namespace shears
