#include "runtime/cache/pool.h"

#include <algorithm>

namespace shears {

HeadShare PoolPlan::part_of(HeadShare saved, const BankLayout& own, size_t min_precise,
                            size_t part) const {
  if (!coarsens(own)) saved = {saved.precise + saved.coarse};
  const auto cut = [&](size_t count) {
    return round_down_to_tile(static_cast<size_t>(uint64_t{count} * part / kWhole));
  };
  const size_t max = max_slots_of(own);
  saved.precise = std::min(std::max(cut(saved.precise), min_precise), max);
  saved.coarse = std::min(cut(saved.coarse), max - saved.precise);
  return saved;
}

void Pool::clear(std::span<Head> heads) {
  lay_out(heads, [&](size_t) { return HeadShare{plan_.slots}; });
  forget_contest(heads);
}

void Pool::restart(std::span<Head> heads) {
  reshape(heads, [&](size_t) { return HeadShare{plan_.slots}; });
  forget_contest(heads);
}

void Pool::forget_contest(std::span<Head> heads) {
  if (plan_.bytes == 0) return;
  round_end = contest_start = plan_.slots;
  for (Head& head : heads) {
    head.demand = 0;
    if (has(head)) std::ranges::fill(head.precise.summary(), Bfloat{});
  }
}

void Pool::copy_from(const Pool& other, std::span<const Head> theirs, std::span<Head> heads) {
  const auto own_place = [&](const Bank& bank) {
    return bytes_.data() + (bank.bytes().data() - other.bytes_.data());
  };
  for (size_t i = 0; i < heads.size(); ++i) {
    if (!has(heads[i])) continue;
    heads[i].precise.copy_from(theirs[i].precise, own_place(theirs[i].precise));
    heads[i].coarse.copy_from(theirs[i].coarse, own_place(theirs[i].coarse));
    heads[i].demand = theirs[i].demand;
  }
  round_end = other.round_end;
  contest_start = other.contest_start;
}

}  // namespace shears
