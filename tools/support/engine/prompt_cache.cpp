#include "tools/support/engine/prompt_cache.h"

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "tools/support/files/output_file.h"

namespace shears {
namespace {

static_assert(sizeof(StateNote) == 5 * sizeof(uint64_t));

// An empty file, as mktemp makes, is no state either.
bool is_missing(const std::string& path) {
  struct stat info {};
  return stat(path.c_str(), &info) == 0 ? S_ISREG(info.st_mode) && info.st_size == 0
                                        : errno == ENOENT;
}

}  // namespace

uint64_t script_hash(const TurnStyle& turns, const EngineHandle& engine,
                     std::span<const std::string> questions) {
  Hash hash;
  const auto add = [&](const std::string& text) {
    hash.add(text.size());
    hash.add(text);
  };
  hash.add((turns.system ? 1 : 0) + (turns.text_flags == SHEARS_SPECIAL ? 2 : 0) +
           (engine.has_note(SHEARS_NOTE_REASONING_OFF) ? 4 : 0));
  if (turns.system) add(*turns.system);
  for (const std::string& question : questions) add(question);
  return hash.value();
}

StateNote read_note(const std::string& path, StateNote::Kind kind) {
  std::array<char, SHEARS_NOTE_BYTES> bytes{};
  size_t size = 0;
  check(attempt(shears_read_state_note, path.c_str(), bytes.data(), &size), path);
  StateNote note{};
  std::memcpy(&note, bytes.data(), sizeof(note));
  if (size >= sizeof(note) && note.kind == kind) return note;
  throw Failure(path + ": this state was not saved by shears " +
                (kind == StateNote::Kind::run ? "run" : "chat") + "; name another file");
}

std::optional<StateNote> read_note_if_any(const std::string& path, StateNote::Kind kind) {
  if (is_missing(path)) return std::nullopt;
  return read_note(path, kind);
}

void save_state(shears_conversation* conversation, const std::string& path, const StateNote& note) {
  const shears_error error =
      attempt(shears_save_state, conversation, path.c_str(), &note, sizeof(note));
  if (error.code == SHEARS_IO) throw CannotSave("cannot save " + path + ": " + error.message);
  check(error, path);
}

void PromptCacheFlags::declare(Flags& flags, const std::string& help) {
  flags.text("--prompt-cache", "FILE", path_, help);
  flags.toggle("--prompt-cache-ro", read_only_, "Use that file, and never write it");
}

std::optional<StateNote> PromptCacheFlags::open(StateNote::Kind kind) const {
  if (read_only_ && !path_) throw UsageError("--prompt-cache-ro needs --prompt-cache FILE");
  if (!path_) return std::nullopt;
  if (read_only_) return read_note(*path_, kind);
  const OutputFile trial(*path_);
  return read_note_if_any(*path_, kind);
}

}  // namespace shears
