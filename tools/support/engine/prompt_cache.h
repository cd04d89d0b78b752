// The program's saved states: --prompt-cache, and the note that says what a state has read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/support/engine/request.h"
#include "tools/support/program/flags.h"

namespace shears {

// It is stored as it lies. docs/state.md describes it.
struct StateNote {
  enum class Kind : uint64_t { run = 0x316e7572, chat = 0x3174616863 };  // "run1" and "chat1"

  Kind kind;
  uint64_t script = 0;  // A hash of what stands around the user's text.
  uint64_t unused = 0;  // States of version 1 had the room for a chat's pins here.
  TextMark document{};  // Of a run, or the definitions of a chat's tools.
};

// Of all that decides how a user's text is read. `questions` are those that steer, as they were
// typed.
uint64_t script_hash(const TurnStyle& turns, bool reasoning_off,
                     std::span<const std::string> questions = {});

// The file could not be written. The conversation is unharmed.
struct CannotSave : Failure {
  using Failure::Failure;
};

// Each throws a Failure that names the file. A state of another kind is refused.
StateNote read_note(const std::string& path, StateNote::Kind kind);
// None if the file is missing or empty. So any file that it accepts may be replaced.
std::optional<StateNote> read_note_if_any(const std::string& path, StateNote::Kind kind);

// Loads and saves a command's states, so that none is lost by having been cut down to fit.
class StateFiles {
 public:
  // Call it once a state was loaded and will be used. It tells the user if that lost anything.
  void loaded(const shears_conversation* conversation, const std::string& path);
  // A file that lost anything in its load is first copied, to a name that no file has yet.
  void save(shears_conversation* conversation, const std::string& path, const StateNote& note);

 private:
  std::vector<std::string> cut_down_;
};

class PromptCacheFlags {
 public:
  void declare(Flags& flags, const std::string& help);
  // Gives the file's note, if it exists. It finds a path that cannot be written before work is
  // lost.
  std::optional<StateNote> open(StateNote::Kind kind) const;

  bool given() const { return path_.has_value(); }
  bool saves() const { return path_ && !read_only_; }
  const std::string& path() const { return *path_; }

 private:
  std::optional<std::string> path_;
  bool read_only_ = false;
};

}  // namespace shears
