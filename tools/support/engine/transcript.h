// A conversation's history as text.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "tools/support/engine/api.h"

namespace shears {

struct PastTurn {
  int role = 0;
  bool is_late_pin = false;
  std::string text;  // Valid UTF-8, of up to the bytes that were asked for.
  std::string recalled;
  uint64_t left_out_tokens = 0;
};

// Visits the turns from the position `first` on, or from where the history starts.
void for_each_past_turn(const EngineHandle& engine, uint64_t first, size_t max_bytes,
                        const std::function<void(const PastTurn&)>& visit);

}  // namespace shears
