// The flags of `shears serve`.
#pragma once

#include <string>

#include "tools/server/capacity.h"
#include "tools/support/engine/engine_flags.h"
#include "tools/support/engine/sampling_flags.h"
#include "tools/support/engine/turn_flags.h"

namespace shears {

struct ServeFlags {
  void declare(Flags& flags);
  // Checks the flags, and fills in the defaults that depend on others.
  void settle();

  std::string host = "127.0.0.1";
  size_t port = 8080;
  std::string api_key;
  std::string alias;
  size_t idle_seconds = 10;
  Capacity capacity;
  TurnFlags turns;
  SamplingFlags sampling;
  EngineFlags engine;
};

}  // namespace shears
