// How a reply is drawn, and when it ends.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/support/engine/api_call.h"

namespace shears {

struct Sampling {
  Status validate() const;
  // It allocates nothing.
  void apply_to(shears_conversation* conversation) const;

  uint64_t max_tokens = UINT64_MAX;
  shears_sampler_options options = default_sampler();  // Without stops.
  std::vector<std::string> stops;
};

}  // namespace shears
