// What every evaluation runs under.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/model/model.h"
#include "tools/lab/measure/sample.h"
#include "tools/support/engine/engine_flags.h"

namespace shears {

struct Setting {
  // The tokens to pin. A cache that never evicts needs none.
  size_t keep_under(const CacheOptions& cache) const {
    return cache.policy->evicts() ? flags.keep() : 0;
  }

  const Model& model;
  const EngineFlags& flags;
  Share share{};
  uint64_t seed = 0;
};

}  // namespace shears
