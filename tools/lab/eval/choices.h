// Runs a multiple-choice task under a budget and with a full cache.
#pragma once

#include <cstddef>
#include <span>

#include "tools/lab/eval/setting.h"
#include "tools/lab/eval/statistics.h"
#include "tools/lab/eval/tasks.h"

namespace shears {

struct ChoiceOptions {
  size_t items = 500;  // The first of the file, or all if it has fewer.
  size_t shots = 5;

  bool operator==(const ChoiceOptions&) const = default;
};

struct ChoiceResult {
  size_t items = 0;
  size_t raised_items = 0;  // Those whose share was below the least cache.
  PairedScore plain;        // By the ending's log-likelihood: acc.
  PairedScore normalized;   // By that for each of its characters: acc_norm.

  // Means over the items.
  double chance = 0;
  double tokens = 0;
  double slots = 0;
  double slot_share = 0;
  double kv_share = 0;
};

ChoiceResult run_choices(const Setting& setting, std::span<const Item> items,
                         const ChoiceOptions& options);

}  // namespace shears
