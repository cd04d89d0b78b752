// Has an engine's first conversation read a text from the start, a chunk at a time.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "runtime/decode/engine.h"
#include "tools/support/program/interrupt.h"

namespace shears {

using Text = std::vector<Token>;

// Calls `forward(run, scored)` for each chunk. None straddles `first_scored`, and none asks for
// logits.
template <class Forward>
void for_each_chunk(Engine& engine, std::span<const Token> text, size_t first_scored,
                    Forward forward) {
  Sequence& conversation = engine.sequences()[0];
  conversation.cache().clear();
  for (size_t at = 0; at < text.size();) {
    throw_if_interrupted();
    const bool scored = at >= first_scored;
    const size_t count = std::min(engine.chunk(), (scored ? text.size() : first_scored) - at);
    forward(Run{&conversation, text.subspan(at, count), Logits::none}, scored);
    at += count;
  }
}

}  // namespace shears
