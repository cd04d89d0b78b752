// The flags of `shears serve`.
#pragma once

#include <string>

#include "tools/engine/engine_flags.h"
#include "tools/run/sampling_flags.h"
#include "tools/run/turn_flags.h"
#include "tools/serve/capacity.h"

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
