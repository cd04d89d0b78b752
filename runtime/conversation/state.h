// A conversation in a file, which docs/state.md describes: what can be read of one with no engine.
// Conversation::save and Conversation::load are in state.cpp too.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/base/status.h"
#include "runtime/cache/cache.h"
#include "runtime/text/chat_format.h"

namespace shears {

// Checks that the file is whole, and gives the size of its note.
Result<size_t> read_state_note(const char* path, std::span<char> note);

// What an engine must have, for a state to lose nothing in it.
struct StateNeeds {
  // It reads only the start of `file`, which must outlive the result. Only a load finds damage in
  // the rest, or that the state is of another model.
  static Result<StateNeeds> of(std::span<const std::byte> file, const Shape& shape);

  SavedCache cache;
  SavedHeads heads;
  const ChatFormat* built_in_format;  // Null if it has another, or none.
};

}  // namespace shears
