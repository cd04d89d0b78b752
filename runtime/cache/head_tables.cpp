#include "runtime/cache/head_tables.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/cache/policy.h"

namespace shears {

HeadTables::HeadTables(Arena& arena, const std::optional<Profile>& profile)
    : profile_(profile), file_(arena.take<std::byte>(profile ? profile->file().size() : 0)) {}

void HeadTables::build() {
  if (!profile_) return;
  std::ranges::copy(profile_->file(), file_.begin());
  profile_->move_to(file_);
}

RetentionOf<Bfloat> HeadTables::retention(size_t head, size_t head_size) const {
  const HeadTable& table = profile_->retention();
  auto* row = reinterpret_cast<Bfloat*>(&file_[table.row(head) - file_.data()]);
  return RetentionOf<Bfloat>({row, RetentionOf<Bfloat>::size_for(head_size)});
}

void HeadTables::balance(size_t head, std::span<const float> balance) const {
  if (!has_learned()) return;
  const RetentionOf<Bfloat> weights = retention(head, 2 * balance.size());
  const auto multiply = [](Bfloat& number, float by) { number = to_bfloat(to_float(number) * by); };
  for (size_t pair = 0; pair < balance.size(); ++pair) {
    multiply(weights.keys[2 * pair], balance[pair]);
    multiply(weights.keys[2 * pair + 1], balance[pair]);
    multiply(weights.key_pairs[pair], balance[pair] * balance[pair]);
  }
}

Minifloat HeadTables::guess(size_t head, std::span<const float> key,
                            std::span<const float> value) const {
  if (!has_learned()) return kPlainGuess;
  const RetentionOf<Bfloat> weights = retention(head, key.size());
  const float value_weight = to_float(weights.value_power);
  constexpr size_t kRun = 8;  // Independent sums, so that it compiles to vector code.
  std::array<float, kRun> sums{};
  for (size_t first = 0; first < key.size(); first += kRun) {
    for (size_t i = 0; i < kRun; ++i) {
      const size_t at = first + i;
      sums[i] += key[at] * to_float(weights.keys[at]) +
                 value[at] * (to_float(weights.values[at]) + value[at] * value_weight);
    }
  }
  for (size_t first = 0; first < key.size() / 2; first += kRun) {
    for (size_t i = 0; i < kRun; ++i) {
      const float* pair = &key[2 * (first + i)];
      sums[i] += (pair[0] * pair[0] + pair[1] * pair[1]) * to_float(weights.key_pairs[first + i]);
    }
  }
  float score = to_float(weights.bias[0]) + to_float(weights.bias[1]);
  for (const float sum : sums) score += sum;
  return to_minifloat(score < 0 ? std::exp(score) : 1);
}

}  // namespace shears
